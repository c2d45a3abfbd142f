"""A layer over the thumbnail, as a picture that explains itself wherever it is pasted."""

import io
import textwrap
import unicodedata
from collections.abc import Sequence

# Pillow's own font lacks µ, × and accents, and a server may have no other.
from font_source_sans_pro import SourceSansPro, SourceSansProSemibold
from PIL import Image, ImageDraw, ImageFont

from tpmil.render import wording
from tpmil.render.canvas import ThumbnailCanvas
from tpmil.render.colours import INK
from tpmil.render.layers import Layer
from tpmil.render.slide_result import SlideResult
from tpmil.slides.grid import PatchGrid

_MAP_SIDE, _MIN_WIDTH, _MARGIN, _GAP = 1600, 1100, 48, 16
_FINER_SIDE = 4096
_MUTED, _RULE = "#5B6773", "#D5DBE0"
_WARNING, _WARNING_BACKGROUND = "#6B4300", "#FFF3D6"


def draw_picture(result: SlideResult, layer: Layer) -> bytes:
    """A PNG with the title, any warnings, the map, its scale bar and its legend.

    If the result has a finer map, `layer` is of that.
    """
    analysis, finer, canvas = (
        result.analysis,
        result.finer,
        ThumbnailCanvas.of(result, _side(result)),
    )
    caption = f"{layer.caption} {wording.finer_note(finer.overlap)}" if finer else layer.caption
    width = max(_MIN_WIDTH, canvas.image.width)
    warnings = [*wording.export_notes(analysis), *wording.notices(analysis)]
    rows = [
        _text(f"{layer.title} · {analysis.slide_id}", width, _font(44, SourceSansProSemibold)),
        *(_banner(text, width) for text in warnings),
        _map(canvas, layer, finer.cells if finer else None, width),
        _swatches(layer, width) if layer.names else _ramp(layer, width),
        _text(caption, width, _font()),
        _text(f"Model: {result.model.name}. {wording.DISCLAIMER}", width, _font(24), _MUTED),
    ]
    png = io.BytesIO()
    # Tissue barely compresses, so trying harder costs seconds and gains little.
    _stacked(rows, width).save(png, "PNG", compress_level=1)
    return png.getvalue()


def _side(result: SlideResult) -> int:
    """A finer map gets two pixels to a cell, within reason, or its detail would not show."""
    if not (result.finer and result.slide):
        return _MAP_SIDE
    cells = max(result.slide.bounds.width, result.slide.bounds.height) // result.finer.cells.size
    return min(max(_MAP_SIDE, 2 * cells), _FINER_SIDE)


def _stacked(rows: Sequence[Image.Image], width: int) -> Image.Image:
    height = sum(row.height + _GAP for row in rows) - _GAP
    page, top = Image.new("RGB", (width + 2 * _MARGIN, height + 2 * _MARGIN), "white"), _MARGIN
    for row in rows:
        page.paste(row, (_MARGIN, top))
        top += row.height + _GAP
    return page


def _map(canvas: ThumbnailCanvas, layer: Layer, cells: PatchGrid | None, width: int) -> Image.Image:
    """The scale bar lies under the map, where it hides no tissue."""
    image, bar = canvas.painted(layer, cells), canvas.scale_bar
    row, pen = _blank(width, image.height + 48)
    left, middle = (width - image.width) // 2, image.height + 30
    row.paste(image, (left, 0))
    pen.rectangle((left, 0, left + image.width - 1, image.height - 1), outline=_RULE)
    length = round(bar.length * image.width) if bar else 0
    if bar:
        pen.rectangle((width - length, middle - 3, width - 1, middle + 3), INK)
    text = bar.text if bar else "Scale unknown"
    pen.text((width - length - _GAP, middle), text, INK, _font(), anchor="rm")
    return row


def _ramp(layer: Layer, width: int) -> Image.Image:
    (row, pen), length, height = _blank(width, 64), 640, 24
    strip = Image.fromarray(layer.colours[None]).resize((length, height))
    row.paste(strip, mask=strip)
    for place, text in layer.ticks:
        x, anchor = place * (length - 1), {0.0: "la", 1.0: "ra"}.get(place, "ma")
        pen.line((x, height, x, height + 6), INK, 2)
        pen.text((x, height + 4), text, INK, _font(), anchor=anchor)
    return row


def _swatches(layer: Layer, width: int) -> Image.Image:
    """A key for each colour, in as many lines as the names need."""
    labels = [_text(name, width - 40, _font()) for name in layer.names]
    (row, pen), x, y, bottom = _blank(width, sum(label.height for label in labels)), 0, 0, 0
    for name, label, colour in zip(layer.names, labels, layer.colours.tolist(), strict=True):
        length = 40 + round(_font().getlength(name))
        if x and x + length > width:
            x, y = 0, bottom
        pen.rounded_rectangle((x, y + 5, x + 27, y + 32), 4, tuple(colour[:3]))
        row.paste(label, (x + 40, y))
        x, bottom = x + length + 40, y + label.height
    return row.crop((0, 0, width, bottom))


def _banner(text: str, width: int) -> Image.Image:
    words = _text(text, width - 48, _font(28, SourceSansProSemibold), _WARNING, _WARNING_BACKGROUND)
    row = Image.new("RGB", (width, words.height + 24), _WARNING_BACKGROUND)
    row.paste(words, (24, 12))
    return row


def _text(
    text: str,
    width: int,
    font: ImageFont.FreeTypeFont,
    colour: str = INK,
    background: str = "white",
) -> Image.Image:
    # macOS stores an accent in a file's name as a character of its own.
    text = unicodedata.normalize("NFC", text)
    wrappings = (textwrap.wrap(text, count) for count in range(len(text) + 1, 0, -1))
    lines = next(lines for lines in wrappings if all(font.getlength(s) <= width for s in lines))
    step = round(1.35 * font.size)
    row, pen = _blank(width, step * len(lines), background)
    for number, line in enumerate(lines):
        pen.text((0, number * step), line, colour, font)
    return row


def _blank(
    width: int, height: int, background: str = "white"
) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (width, height), background)
    return image, ImageDraw.Draw(image)


def _font(size: int = 28, file: str = SourceSansPro) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
