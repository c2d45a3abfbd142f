"""Jobs that get the app ready."""

from dataclasses import dataclass

import torch

from tpmil.analysis.embedding import layout
from tpmil.demo.cohort import draw_cohort
from tpmil.demo.masks import SUBTYPES
from tpmil.files import cache_dir, demo_model_path
from tpmil.workspace.cache import key_of
from tpmil.workspace.library import Choice
from tpmil.workspace.progress import Progress, Watch

_DEMO_SLIDES = 6


def demo_choice() -> Choice:
    folder = cache_dir() / "demo" / key_of()[:8]
    return Choice(folder / "slides", demo_model_path(), folder / "labels.csv")


@dataclass(frozen=True)
class DrawDemo:
    key: str = "demo"

    @property
    def due(self) -> bool:
        return not (demo_choice().slides.parent / "labels.csv").exists()

    def run(self, watch: Watch) -> None:
        watch(Progress("Drawing"))
        folder = demo_choice().slides.parent
        slides = draw_cohort(folder, count=_DEMO_SLIDES, labels=SUBTYPES, size=(8192, 6144))
        for _ in slides:
            pass  # Never stopped: it would start from the first slide again.


@dataclass(frozen=True)
class CompileUmap:
    """UMAP compiles itself on first use in a process, which nobody should have to wait for."""

    key: str = "compile"

    def run(self, watch: Watch) -> None:
        watch(Progress("Getting UMAP ready"))
        layout(torch.randn(200, 64))
