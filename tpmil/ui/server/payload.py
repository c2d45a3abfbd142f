"""An analysis as the viewer's script takes it. It is sent once, and coloured in the browser."""

from base64 import b64encode
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tpmil.analysis import evidence
from tpmil.analysis.finer_map import FinerMap, cells_across
from tpmil.model.model import gives_verdict
from tpmil.render import wording
from tpmil.render.layers import PatchValues, layers, tissue_layer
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
    return {
        "final": final,
        "slide": slide_payload(result.slide),
        "size": analysis.grid.size,
        "patchArea": result.patch_area,
        "corners": packed(to_scan(analysis.grid.coords, result.slide.bounds), "<i4"),
        "areas": packed(analysis.areas, "<f4"),
        "attention": packed_attention(analysis),
        "distances": packed(analysis.distances, "<f4"),
        "prototypes": [
            {"name": wording.title(name), "colour": result.colours[name]}
            for name in analysis.prototypes
        ],
        "layers": [
            vars(layer) | {"levels": packed(layer.levels, "u1"), "colours": layer.colours.tolist()}
            for layer in (*layers(analysis, result.colours), tissue_layer(analysis))
        ],
        "spots": {"title": heading, "marks": list(spots), "patches": list(spots.values())},
    }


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
