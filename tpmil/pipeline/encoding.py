"""A slide's features: those that are stored, and the rest from the encoder."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tpmil import versions
from tpmil.errors import check_option
from tpmil.features.bag import Bag
from tpmil.features.encoder import Encoder, check_complete
from tpmil.features.extraction import Extraction
from tpmil.features.precision import SERVING
from tpmil.features.recipe import Recipe
from tpmil.progress import Progress, ProgressCallback, Stopped
from tpmil.slides.finding import checksum
from tpmil.slides.grid import find_patches
from tpmil.slides.slide import Slide
from tpmil.store.features import FeatureStore

Preview = Callable[[Extraction], None]


@dataclass(frozen=True)
class EncoderOptions:
    """How to run an encoder. The fields are `Encoder`'s own."""

    device: str = "auto"
    precision: str = "auto"
    weights: Path | None = None

    def __post_init__(self) -> None:
        check_option("precision", self.precision, SERVING)


_loaded: dict[tuple[Recipe, EncoderOptions], Encoder] = {}
_loading = threading.Lock()


def load_encoder(recipe: Recipe, options: EncoderOptions, progress: ProgressCallback) -> Encoder:
    """Only the last one stays loaded: a foundation model takes gigabytes."""
    with _loading:
        if (recipe, options) not in _loaded:
            _loaded.clear()
            progress(Progress("Loading the encoder"))
            _loaded[recipe, options] = Encoder(recipe, **vars(options), progress=progress)
        return _loaded[recipe, options]


def encodes_on_gpu() -> bool:
    return any(encoder.device.type != "cpu" for encoder in _loaded.values())


def feature_store(
    slide: Slide,
    recipe: Recipe,
    options: EncoderOptions,
    folders: tuple[Path, ...],
    progress: ProgressCallback,
) -> FeatureStore:
    """Unless the recipe names the encoder's weights, only the encoder can tell which they are."""
    check_complete(recipe)
    exact = recipe if recipe.weights else load_encoder(recipe, options, progress).recipe
    return FeatureStore(slide, exact, options.precision, folders)


def encode_slide(
    slide: Slide,
    recipe: Recipe,
    options: EncoderOptions,
    folders: tuple[Path, ...],
    progress: ProgressCallback,
    *,
    preview: Preview | None = None,
    cached: bool = True,
) -> Bag:
    """Encode only the patches that neither the cache nor one of `folders` holds.

    `preview` is called after each batch. The cache keeps what has been done if the work is
    stopped, and the finished features too if they are to be `cached`.
    """
    store = feature_store(slide, recipe, options, folders, progress)
    stored = store.find()
    if stored and store.is_complete(stored):
        return stored
    progress(Progress("Finding the tissue"))
    assert recipe.mpp and recipe.patch_size
    keep_ink = slide.corrections.keep_ink
    patches = find_patches(slide, recipe.mpp, recipe.patch_size, keep_ink, recipe.magnification)
    grid, ink = patches.grid, partial(replace, inked=patches.inked, keeps_ink=keep_ink)
    if stored and stored.grid and (rows := stored.grid.rows_of(grid)).min() >= 0:
        return ink(stored.select(rows), lost=0, tissue_version=versions.TISSUE, path=None)
    extraction = Extraction(slide, load_encoder(recipe, options, progress), stored, grid)
    del stored  # The extraction has its own copy.

    def after_batch(step: Progress) -> None:
        if preview:
            preview(extraction)
        progress(step)

    try:
        bag = extraction.run(after_batch, evenly=bool(preview))
    except (Stopped, KeyboardInterrupt):
        if extraction.encoded:
            store.save(extraction.so_far())
        raise
    # Patches may be lost to a passing fault of the network, so they are tried again next time.
    complete = 0 if bag.lost else versions.TISSUE
    bag = ink(bag, tissue_version=complete)
    with suppress(OSError):  # Without a checksum, only a copy of the slide is encoded again.
        bag = replace(bag, slide_checksum=checksum(slide.path))
    if cached:
        store.save(bag)
    return bag


def precision_note(obtained: str, options: EncoderOptions) -> str:
    """Says if a request for int8, which is decided slide by slide, was not met."""
    if options.precision == "int8" and obtained != "int8":
        return f"Encoded in {obtained}: int8 stepped back, or was not needed."
    return ""
