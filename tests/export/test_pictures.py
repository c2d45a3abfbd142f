import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tpmil.analysis.scoring import UNFAMILIAR
from tpmil.export.pictures import draw_picture
from tpmil.render.layers import attention_layer, prototype_layer
from tpmil.render.wording import DISCLAIMER, SYNTHETIC


@pytest.fixture
def written(monkeypatch):
    """Each line of text that is drawn, with its font and the width that it has."""
    lines, draw = [], ImageDraw.ImageDraw.text

    def text(pen, place, text, colour, font, **options):
        lines.append((text, font, pen.im.size[0]))
        draw(pen, place, text, colour, font, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", text)
    return lines


def words(written):
    return " ".join(text for text, *_ in written)


def test_a_picture_has_its_title_legend_and_scale_and_no_undue_warning(make_result, written):
    result = make_result()
    pixels = np.asarray(
        Image.open(
            io.BytesIO(draw_picture(result, prototype_layer(result.analysis, result.colours)))
        )
    )
    for text in "Nearest prototype · a", "LUAD LUSC Other tissue", "100 µm", DISCLAIMER:
        assert text in words(written)
    assert SYNTHETIC not in words(written) and UNFAMILIAR not in words(written)
    for colour in prototype_layer(result.analysis, result.colours).colours:
        assert (pixels == colour[:3]).all(2).sum() > 500


def test_a_picture_carries_the_warnings_that_are_due(make_result, written):
    result = make_result(synthetic=True, unfamiliar=True, scores=np.zeros(3, np.float32))
    draw_picture(result, attention_layer(result.analysis))
    for text in SYNTHETIC, UNFAMILIAR, "Attention is flat":
        assert text in words(written)


def test_symbols_and_accents_have_glyphs_and_long_names_are_not_cut_off(make_result, written):
    result = make_result(slide_id="Łódź-e\u0301-β-2×-≥1-" + "W" * 150)
    draw_picture(result, attention_layer(result.analysis))
    assert set("µ×≥éŁβ") <= set(words(written))
    assert words(written).count("W") == 150
    for text, font, width in written:
        assert font.getlength(text) <= width
        missing = bytes(font.getmask("\uffff"))
        assert all(bytes(font.getmask(letter)) != missing for letter in set(text))
