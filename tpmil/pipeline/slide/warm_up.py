"""Getting a worker ready before a slide is opened."""

from dataclasses import dataclass
from importlib import import_module

from tpmil.features.catalogue import CATALOGUE
from tpmil.features.download import on_disk
from tpmil.features.recipe import Recipe
from tpmil.pipeline.slide.encoding import EncoderOptions, load_encoder
from tpmil.progress import ProgressCallback


@dataclass(frozen=True)
class WarmUpJob:
    """Loads the `recipe`'s encoder if it is on this machine: nothing is downloaded on a guess."""

    recipe: Recipe | None
    options: EncoderOptions

    def run(self, progress: ProgressCallback) -> None:
        import_module("tpmil.pipeline.slide.analyse")
        spec = CATALOGUE.get(self.recipe.encoder or "") if self.recipe else None
        if self.recipe and spec and on_disk(spec.repository, spec.file):
            load_encoder(self.recipe, self.options, progress)
