"""The demo slides, which are drawn the first time that they are opened."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tpmil import versions
from tpmil.demo.cohort import draw_slide
from tpmil.demo.masks import SUBTYPES
from tpmil.files import cache_dir, demo_model_path
from tpmil.progress import Progress, ProgressCallback
from tpmil.tables import write_table
from tpmil.ui.state.project import Project

# Each slide's subtype and its share of the tissue. The last shows a small focus being found.
_DEMO = *zip(SUBTYPES, (0.45, 0.55, 0.4), strict=True), (SUBTYPES[1], 0.08)


def demo_project() -> Project:
    folder = cache_dir() / "demo" / str(versions.DEMO)
    return Project(folder / "slides", demo_model_path(), folder / "labels.csv")


@dataclass(frozen=True)
class DrawDemoJob:
    key: str = "demo"

    @property
    def paths(self) -> list[Path]:
        return [demo_project().slides / f"synthetic-{n + 1}.tiff" for n in range(len(_DEMO))]

    def run(self, progress: ProgressCallback) -> None:
        sheet = demo_project().sheet
        assert sheet
        for folder in set(sheet.parent.parent.glob("*")) - {sheet.parent}:
            shutil.rmtree(folder, ignore_errors=True)  # Another version's.
        labels = {"slide_id": [path.stem for path in self.paths], "label": [s for s, _ in _DEMO]}
        write_table(pd.DataFrame(labels), sheet)
        for number, (path, (label, share)) in enumerate(zip(self.paths, _DEMO, strict=True)):
            progress(Progress("Drawing"))
            if not path.exists():
                draw_slide(path, label, (0, number), size=(8192, 6144), tumour_share=share)
