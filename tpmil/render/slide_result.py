"""All that is shown or exported about one slide."""

from dataclasses import dataclass, field

from tpmil.analysis.finer_map import FinerMap
from tpmil.analysis.opinions import Opinions
from tpmil.analysis.scoring import Analysis
from tpmil.annotations.annotation import Annotation
from tpmil.annotations.scan import Scan
from tpmil.model.model import Model
from tpmil.render.colours import model_colours, region_colours
from tpmil.slides.grid import PatchGrid
from tpmil.slides.slide import Slide


@dataclass(frozen=True)
class SlideResult:
    """`slide` is None for a slide known only by its features. A `finer` map replaces the patches
    in maps and tiles. `shown_anyway` reveals what the model says of an unfamiliar slide.
    `scan` says where the slide lies, if only its features know. `region_classes` are those of the
    whole folder, in the order that gives each its colour in the Viewer.
    """

    analysis: Analysis
    model: Model
    slide: Slide | None = None
    opinions: Opinions | None = None
    finer: FinerMap | None = field(default=None, kw_only=True)
    shown_anyway: bool = field(default=False, kw_only=True)
    annotations: tuple[Annotation, ...] = field(default=(), kw_only=True)
    scan: Scan | None = field(default=None, kw_only=True)
    region_classes: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def is_revealed(self) -> bool:
        return self.shown_anyway or not self.analysis.unfamiliar

    @property
    def map(self) -> Analysis | FinerMap:
        return self.finer or self.analysis

    @property
    def map_grid(self) -> PatchGrid | None:
        return self.finer.cells if self.finer else self.analysis.grid

    @property
    def colours(self) -> dict[str, str]:
        return model_colours(self.model)

    @property
    def region_colours(self) -> dict[str, str]:
        own = sorted(each.name for each in self.annotations)
        return region_colours([*self.region_classes, *own], self.model)

    @property
    def patch_area(self) -> float | None:
        """One patch in mm², where the slide or the model's recipe tells."""
        grid, recipe = self.analysis.grid, self.model.recipe
        if grid is not None and self.slide and self.slide.mpp:
            return (grid.size * self.slide.mpp / 1000) ** 2
        if recipe.mpp and recipe.patch_size:
            return (recipe.patch_size * recipe.mpp / 1000) ** 2
        return None
