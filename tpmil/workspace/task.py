"""One slide under one model: the way from file to analysis, for the app and the commands alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tpmil.analysis.result import Analysis, analyse_bag
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.files import read_bag
from tpmil.features.matching import belongs
from tpmil.model.model import Model
from tpmil.slides.finding import slide_id
from tpmil.slides.slide import Slide, open_slide
from tpmil.workspace import cache
from tpmil.workspace.encoding import Hardware, Preview, encode
from tpmil.workspace.models import cached_run, model_key
from tpmil.workspace.progress import Watch, unwatched


class SlideOrFeatures:
    slide: Path | None
    features: Path | None

    @property
    def source(self) -> Path:
        source = self.slide or self.features
        assert source
        return source


@dataclass(frozen=True)
class Task(SlideOrFeatures):
    """Needs a `slide`, its `features`, or both. Given features, nothing is encoded."""

    model: Path
    slide: Path | None = None
    features: Path | None = None
    case_id: str | None = None
    mpp: float | None = None
    fallback_mpp: float | None = None
    hardware: Hardware = field(default_factory=Hardware)

    @property
    def slide_id(self) -> str:
        return slide_id(self.source)

    @cached_property
    def key(self) -> str:
        """Names the result. The patient counts only through the fold that it selects."""
        files = [cache.file_key(path) for path in (self.slide, self.features) if path]
        scale, fold = (self.mpp, self.fallback_mpp), self.scorer()[1]
        return cache.key_of(files, scale, self.hardware, model_key(self.model), fold)

    def scorer(self) -> tuple[Model, str]:
        return cached_run(self.model).model_for(self.slide_id, self.case_id)

    @contextmanager
    def opened(self) -> Iterator[Slide | None]:
        if self.slide is None:
            yield None
            return
        with open_slide(self.slide, mpp=self.mpp, fallback_mpp=self.fallback_mpp) as slide:
            yield slide

    def bag(
        self, slide: Slide | None, watch: Watch = unwatched, preview: Preview | None = None
    ) -> Bag:
        if self.features is None:
            assert slide
            return encode(slide, self.scorer()[0].recipe, self.hardware, watch, preview)
        bag = read_bag(self.features, slide.mpp if slide else self.mpp or self.fallback_mpp)
        if slide and not belongs(bag, slide):
            raise TPMILError(
                f"{self.features.name} was made from another scan than {slide.path.name}, or from "
                "this one before it was changed. Extract it again, or use no features."
            )
        return bag

    def analyse(self, slide: Slide | None, bag: Bag) -> Analysis:
        model, fold_note = self.scorer()
        if slide and slide.synthetic:  # Other tools' feature files do not say so.
            bag = replace(bag, synthetic=True)
        # Features from a file were not encoded now, so they cannot have stepped back.
        precision = precision_note(bag, Hardware() if self.features else self.hardware)
        return analyse_bag(bag, model, (fold_note, slide.scale_note if slide else "", precision))


def precision_note(bag: Bag, hardware: Hardware) -> str:
    """Says if a request for int8, which is decided slide by slide, was not met."""
    # It is not needed on a GPU, or if features in the default precision were cached.
    if hardware.precision == "int8" and bag.precision != "int8":
        return f"Encoded in {bag.precision}: int8 stepped back, or was not needed."
    return ""
