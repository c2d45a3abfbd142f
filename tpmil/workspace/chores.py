"""Jobs that get the app ready."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch

from tpmil.analysis.embedding import layout
from tpmil.demo.cohort import draw_slide
from tpmil.demo.masks import SUBTYPES
from tpmil.files import cache_dir, demo_model_path
from tpmil.tables import write_table
from tpmil.workspace.cache import key_of
from tpmil.workspace.library import Choice
from tpmil.workspace.progress import Progress, Watch

# Each slide's subtype and its share of the tissue. The last shows a small focus being found.
_DEMO = *zip(SUBTYPES, (0.45, 0.55, 0.4), strict=True), (SUBTYPES[1], 0.08)


def demo_choice() -> Choice:
    folder = cache_dir() / "demo" / key_of()[:8]
    return Choice(folder / "slides", demo_model_path(), folder / "labels.csv")


@dataclass(frozen=True)
class DrawDemo:
    key: str = "demo"

    @property
    def paths(self) -> list[Path]:
        return [demo_choice().slides / f"synthetic-{n + 1}.tiff" for n in range(len(_DEMO))]

    def run(self, watch: Watch) -> None:
        sheet = demo_choice().sheet
        assert sheet
        for folder in set(sheet.parent.parent.glob("*")) - {sheet.parent}:
            shutil.rmtree(folder, ignore_errors=True)  # Another release's.
        labels = {"slide_id": [path.stem for path in self.paths], "label": [s for s, _ in _DEMO]}
        write_table(pd.DataFrame(labels), sheet)
        for number, (path, (label, share)) in enumerate(zip(self.paths, _DEMO, strict=True)):
            watch(Progress("Drawing"))
            if not path.exists():
                draw_slide(path, label, (0, number), size=(8192, 6144), tumour_share=share)


@dataclass(frozen=True)
class CompileUmap:
    """UMAP compiles itself on first use in a process, which nobody should have to wait for."""

    key: str = "compile"

    def run(self, watch: Watch) -> None:
        watch(Progress("Getting UMAP ready"))
        layout(torch.randn(200, 64))
