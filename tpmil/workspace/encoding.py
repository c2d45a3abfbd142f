"""A slide's features, from the cache or else from the encoder."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from tpmil.features.bag import Bag
from tpmil.features.encoder import Encoder, check_complete
from tpmil.features.extraction import Extraction
from tpmil.features.files import read_bag, write_bag
from tpmil.features.recipe import Recipe
from tpmil.slides.finding import content_key
from tpmil.slides.slide import Slide
from tpmil.workspace import cache
from tpmil.workspace.progress import Progress, Stopped, Watch

Preview = Callable[[Extraction], None]


@dataclass(frozen=True)
class Hardware:
    """How to run an encoder. The fields are `Encoder`'s own."""

    device: str = "auto"
    precision: str = "auto"
    weights: Path | None = None


_loaded: dict[tuple[Recipe, Hardware], Encoder] = {}


def load_encoder(recipe: Recipe, hardware: Hardware, watch: Watch) -> Encoder:
    """Only the last one stays loaded: a foundation model takes gigabytes."""
    if (recipe, hardware) not in _loaded:
        _loaded.clear()
        watch(Progress("Loading the encoder"))
        _loaded[recipe, hardware] = Encoder(
            recipe,
            device=hardware.device,
            precision=hardware.precision,
            weights=hardware.weights,
            report=lambda done, total: watch(Progress("Downloading the encoder", done, total)),
        )
    return _loaded[recipe, hardware]


def encode(
    slide: Slide, recipe: Recipe, hardware: Hardware, watch: Watch, preview: Preview | None = None
) -> Bag:
    """`preview` is called after each batch. Stopped early, it keeps its work for the next time."""
    check_complete(recipe)
    # The content key only samples the file, so an edit between its samples shows in the time alone.
    content = content_key(slide.path), slide.path.stat().st_mtime_ns
    weights = hardware.weights and cache.file_key(hardware.weights)
    inputs = content, slide.require_mpp(), recipe, weights
    asked = cache.features_path(cache.key_of(inputs, hardware.precision))
    part = asked.with_stem(f"{asked.stem}-part")
    # Features in the default precision serve a request for int8, and may come of one.
    full = cache.features_path(cache.key_of(inputs, hardware.precision.replace("int8", "auto")))
    for path in full, asked:
        if path.exists():
            cache.note_use(path)
            return replace(read_bag(path), slide_id=slide.id)

    encoder = load_encoder(recipe, hardware, watch)
    watch(Progress("Finding the tissue"))
    extraction = Extraction(slide, encoder, read_bag(part) if part.exists() else None)
    try:
        with closing(extraction.steps()) as steps:
            for done in steps:
                if preview:
                    preview(extraction)
                watch(Progress("Analysing", done, len(extraction.grid)))
    except (Stopped, KeyboardInterrupt):
        if extraction.encoded:
            write_bag(extraction.bag(), part)
        raise
    bag = extraction.bag()
    # Patches may be lost to a passing fault of the network, so they are tried again next time.
    write_bag(bag, part if bag.lost else asked if bag.precision == "int8" else full)
    if not bag.lost:
        cache.discard(part)
    cache.trim()
    return bag
