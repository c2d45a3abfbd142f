"""The demo slides, which are drawn the first time that they are opened."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from tpmil import versions
from tpmil.demo.cohort import draw_slide
from tpmil.demo.masks import SUBTYPES
from tpmil.files import cache_dir, demo_model_path, replacing
from tpmil.progress import Progress, ProgressCallback
from tpmil.ui.state.project import Project

_FIRST_SIZE, _SIZE = (4096, 3072), (8192, 6144)
# Each slide's subtype and its share of the tissue. The last shows a small focus being found.
_DEMO = *zip(SUBTYPES, (0.45, 0.55, 0.4), strict=True), (SUBTYPES[1], 0.08)


def demo_project() -> Project:
    folder = cache_dir() / "demo" / str(versions.DEMO)
    return Project(folder / "slides", demo_model_path(), folder / "labels.csv")


@dataclass(frozen=True)
class DrawDemoJob:
    """Draws the first `count` of the slides, apart from those that are there."""

    count: int = len(_DEMO)

    @property
    def key(self) -> str:
        return f"demo-{self.count}"

    @property
    def paths(self) -> list[Path]:
        return [demo_project().slides / f"{_name(number)}.tiff" for number in range(self.count)]

    def run(self, progress: ProgressCallback) -> None:
        if self.count > 1 and hasattr(os, "nice"):
            os.nice(10)  # Unlike every other job, this has no page waiting for it.
        sheet = demo_project().sheet
        assert sheet
        for folder in set(sheet.parent.parent.glob("*")) - {sheet.parent}:
            shutil.rmtree(folder, ignore_errors=True)  # Another version's.
        rows = [f"{_name(number)},{label}\n" for number, (label, _) in enumerate(_DEMO)]
        with replacing(sheet) as draft:
            draft.write_text("".join(["slide_id,label\n", *rows]), "utf-8")
        for number, path in enumerate(self.paths):
            progress(Progress("Drawing"))
            if not path.exists():
                (label, share), size = _DEMO[number], _SIZE if number else _FIRST_SIZE
                draw_slide(path, label, (0, number), size=size, tumour_share=share)


FIRST_SLIDE = DrawDemoJob(1)
"""It is small, and is drawn and analysed before the others, so that there is soon a map to see."""


def _name(number: int) -> str:
    return f"synthetic-{number + 1}"
