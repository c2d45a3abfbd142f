"""An analysis as the viewer's script takes it. It is sent once, and coloured in the browser."""

from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tpmil.analysis import evidence
from tpmil.analysis.finer_map import FinerMap, cells_across
from tpmil.model.model import gives_verdict
from tpmil.render import comparison_layer, wording
from tpmil.render.layers import Layer, PatchValues, layers, tissue_layer
from tpmil.render.slide_result import SlideResult
from tpmil.slides.coordinates import to_scan
from tpmil.slides.slide import Slide
from tpmil.slides.tiles import TILE_SIZE


def slide_payload(slide: Slide) -> dict[str, Any]:
    return {
        "width": slide.bounds.width,
        "height": slide.bounds.height,
        "tileSize": TILE_SIZE,
        "mpp": slide.mpp,
        "synthetic": slide.synthetic,
    }


def map_payload(result: SlideResult, final: bool) -> dict[str, Any]:
    """Places are in scan pixels. Arrays are little-endian, in base64."""
    analysis = result.analysis
    assert result.slide and analysis.grid is not None
    spots, heading = evidence.numbered_spots(analysis), wording.spots_heading(result.model)
    # Hotspots must wait for the verdict, but patterns say nothing until their patches show.
    spots = spots if final or not result.model.gives_verdict else {}
    # This layer changes with every outline, so it has a route of its own.
    outlined = [*analysis.classes, *analysis.prototypes]
    comparison = {"key": comparison_layer.KEY, "title": comparison_layer.TITLE, "classes": outlined}
    can_compare = final and analysis.prototypes and not result.model.is_patterns
    return {
        "final": final,
        "slide": slide_payload(result.slide),
        "size": analysis.grid.size,
        "corners": packed(to_scan(analysis.grid.coords, result.slide.bounds), "<i4"),
        "attention": packed_attention(analysis),
        "distances": packed(analysis.distances, "<f4"),
        "prototypes": [
            {"name": wording.title(name), "colour": result.colours[name]}
            for name in analysis.prototypes
        ],
        "layers": [
            *map(layer_payload, [*layers(analysis, result.colours), tissue_layer(analysis)])
        ],
        "comparison": comparison if can_compare else None,
        "spots": {"title": heading, "marks": list(spots), "patches": list(spots.values())},
    }


def layer_payload(layer: Layer) -> dict[str, Any]:
    return vars(layer) | {"levels": packed(layer.levels, "u1"), "colours": layer.colours.tolist()}


def finer_payload(result: SlideResult, finer: FinerMap) -> dict[str, Any]:
    """The cells of the patches that are refined, to take their place in `map_payload`'s map."""
    return {
        "split": cells_across(finer.overlap),
        "patches": packed(finer.patches, "<i4"),
        "attention": packed_attention(finer),
        "levels": {
            layer.key: packed(layer.levels, "u1")
            for layer in layers(finer, result.colours, result.analysis)
        },
    }


def packed_attention(values: PatchValues) -> str | None:
    return packed(values.relative_attention, "<f4") if gives_verdict(values.method) else None


def packed(values: ArrayLike, dtype: str) -> str:
    return b64encode(np.asarray(values, dtype).tobytes()).decode()
