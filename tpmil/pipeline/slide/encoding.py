"""A slide's features: those that are stored, and the rest from the encoder."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tpmil import versions
from tpmil.errors import TPMILError, check_option
from tpmil.features.bag import Bag
from tpmil.features.encoder import Encoder, check_complete
from tpmil.features.extraction import Extraction
from tpmil.features.patches import patches_of
from tpmil.features.precision import ACCEPTED_PRECISIONS
from tpmil.features.recipe import Recipe
from tpmil.progress import Progress, ProgressCallback, Stopped
from tpmil.slides.grid import Patches, PatchGrid
from tpmil.slides.identity import checksum, last_modified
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
        check_option("precision", self.precision, ACCEPTED_PRECISIONS)


_loaded: dict[tuple[Recipe, EncoderOptions], Encoder] = {}
_loading = threading.Lock()


def load_encoder(recipe: Recipe, options: EncoderOptions, progress: ProgressCallback) -> Encoder:
    """Only the last one stays loaded: a foundation model takes gigabytes."""
    with _loading:
        for (asked, its_options), encoder in _loaded.items():
            # Its own recipe is the one that its features record, with the digest of its weights.
            if its_options == options and recipe in (asked, encoder.recipe):
                return encoder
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
    sample: int | None = None,
) -> Bag:
    """Encode only the patches that neither the cache nor one of `folders` holds.

    A `sample` is that many patches, spread evenly, and the same ones whatever is stored already.
    `preview` is called after each batch. The cache keeps what has been done if the work is
    stopped, and the finished features too if they are to be `cached`.
    """
    store = feature_store(slide, recipe, options, folders, progress)
    stored = store.find(sample)
    if stored and store.is_complete(stored, sample):
        return stored
    if stored and stored.grid and store.is_complete(stored):
        patches = Patches(stored.grid, stored.inked)
    else:
        progress(Progress("Finding the tissue"))
        patches = patches_of(slide, recipe)
    wanted = patches.grid[patches.grid.sample(sample)]
    if stored and stored.grid and stored.grid.rows_of(wanted).min() >= 0:
        stored = replace(stored, slide_modified=last_modified(slide.path))
        return _wanted_part(stored, wanted, patches, slide)
    extraction = Extraction(slide, load_encoder(recipe, options, progress), stored, patches.grid)
    del stored  # The extraction has its own copy.

    def after_batch(step: Progress) -> None:
        if preview:
            preview(extraction)
        progress(step)

    try:
        known = extraction.run(after_batch, bool(preview), sample)
    except (Stopped, KeyboardInterrupt):
        if extraction.encoded:
            store.save(replace(extraction.so_far(), sampled_from=len(patches.grid)))
        raise
    bag = _wanted_part(known, wanted, patches, slide)
    if not bag.sampled_from:
        with suppress(OSError):  # Without a checksum, only a copy of the slide is encoded again.
            bag = replace(bag, slide_checksum=checksum(slide.path))
    if len(known) > len(bag):  # An interrupted extraction has left more than the sample.
        store.save(replace(known, sampled_from=len(patches.grid)))
    elif cached:
        store.save(bag)
    return bag


def _wanted_part(known: Bag, wanted: PatchGrid, patches: Patches, slide: Slide) -> Bag:
    """The `wanted` ones of the slide's `patches`. Those that are not `known` could not be read."""
    assert known.grid
    rows = known.grid.rows_of(wanted)
    lost, is_sample = int((rows < 0).sum()), len(wanted) < len(patches.grid)
    if lost == len(wanted):
        raise TPMILError(f"No patch in the sample of {slide.path.name} can be read. Copy it again.")
    return replace(
        known.select(rows[rows >= 0]),
        lost=lost,
        # Patches may be lost to a passing fault of the network, so they are tried again next time.
        tissue_version=0 if lost else versions.TISSUE,
        inked=patches.inked,
        keeps_ink=slide.corrections.keep_ink,
        sampled_from=len(patches.grid) * is_sample,
        # Reading every byte of a slide can take longer than encoding its sample again.
        slide_checksum=0 if is_sample else known.slide_checksum,
        path=None,
    )


def precision_note(obtained: str, options: EncoderOptions) -> str:
    """Says if a request for int8, which is decided slide by slide, was not met."""
    if options.precision == "int8" and obtained != "int8":
        return f"Encoded in {obtained}: int8 was not accurate enough here, or would save no time."
    return ""
