"""What `tpmil extract` does to a slide."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from tpmil.cli.work import Earlier
from tpmil.features.bag import Bag
from tpmil.features.devices import describe, fastest_dtype
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import extract
from tpmil.features.files import check_replaceable, read_bag, write_bag
from tpmil.features.recipe import Recipe
from tpmil.slides.finding import content_key
from tpmil.slides.grid import PatchGrid, cut_grid
from tpmil.slides.slide import Slide, open_slide
from tpmil.workspace.encoding import Hardware, load_encoder
from tpmil.workspace.progress import Progress, Watch
from tpmil.workspace.results import Summary
from tpmil.workspace.task import precision_note


@dataclass(frozen=True)
class Extractor:
    """Encodes one slide and writes its file, unless that is there already."""

    recipe: Recipe
    out: Path
    hardware: Hardware
    slide_mpp: float | None

    @property
    def needs(self) -> list[Path]:
        return [self.hardware.weights] if self.hardware.weights else []

    def prepare(self, watch: Watch) -> str:
        encoder = load_encoder(self.recipe, self.hardware, watch)
        precision = "int8" if encoder.may_quantise else encoder.precision
        return f"Encoding with {self.recipe.encoder} on {describe(encoder.device)} in {precision}."

    def __call__(self, path: Path, watch: Watch) -> Summary:
        encoder = load_encoder(self.recipe, self.hardware, watch)
        with open_slide(path, fallback_mpp=self.slide_mpp) as slide:
            target = self.out / f"{slide.id}.h5"
            watch(Progress(slide.id))
            grid = cut_grid(slide, encoder.mpp, encoder.patch_size)
            if target.exists() and self._is_finished(target, slide, grid, encoder):
                return Earlier("ok", message=f"{len(grid):,} patches. {slide.scale_note}")
            check_replaceable(target, encoder.recipe, path)
            bag = extract(slide, encoder, lambda *n: watch(Progress(slide.id, *n)), grid=grid)
        write_bag(bag, target)
        count = f"{len(bag):,} patches" + (f", and {bag.lost:,} lost to damage" if bag.lost else "")
        notes = f"{count}.", slide.scale_note, precision_note(bag, self.hardware)
        return Summary("partial" if bag.lost else "ok", message=" ".join(filter(None, notes)))

    def _is_finished(self, target: Path, slide: Slide, grid: PatchGrid, encoder: Encoder) -> bool:
        bag = read_bag(target)
        return (
            bag.slide_key == content_key(slide.path)
            # The key only samples the slide, so an edit between its samples shows in the time.
            and target.stat().st_mtime_ns >= slide.path.stat().st_mtime_ns
            and bag.recipe == encoder.recipe
            and self._has_precision(bag, encoder)
            # Another scale gives other patches, and so does the loss of some.
            and bag.grid is not None
            and bag.grid.size == grid.size
            and np.array_equal(bag.grid.coords, grid.coords)
        )

    def _has_precision(self, bag: Bag, encoder: Encoder) -> bool:
        """Whether the same request could have given this bag. int8 may step back to the default."""
        asked = self.hardware.precision
        if bag.precision == asked or asked == "fp32":
            return bag.precision == asked
        if bag.precision == "fp32":
            return fastest_dtype(encoder.device) == torch.float32
        return bag.precision != "int8"  # Either half precision: a cluster may mix CPUs and cards.
