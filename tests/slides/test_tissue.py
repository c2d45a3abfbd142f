import cv2
import numpy as np
import pytest
from PIL import Image

from tests.drawing import GLASS, PINK, draw, write_slide
from tpmil.errors import NoTissue
from tpmil.slides.grid import cut_grid
from tpmil.slides.slide import open_slide
from tpmil.slides.tissue import find_tissue

SIZE, MPP = (600, 400), 8
PENS = {
    "green": (50, 150, 125),
    "blue": (45, 70, 190),
    "pale blue": (130, 170, 220),
    "black": (30, 25, 30),
    "red": (215, 35, 45),
    "orange": (240, 150, 40),
    "violet": (110, 30, 200),
    "coverslip edge": (90, 88, 90),
}
STAINS = {
    "pale": (236, 226, 238),
    "dark tumour": (70, 35, 115),
    "blood": (185, 45, 65),
    "strong eosin": (225, 80, 150),
    "DAB": (135, 95, 65),
    "counterstain": (190, 195, 222),
}
BLOOD = STAINS["blood"]


def blob(colour=None, radius=0.35):
    return draw(SIZE, mpp=MPP, blobs=[(0.5, 0.5, radius, colour)] if colour else [])


def disc(radius):
    return np.hypot(*(np.indices(SIZE[::-1]).T - (200, 300)).T) < radius * 400


def stroke(width=30):
    return cv2.line(np.zeros(SIZE[::-1], np.uint8), (30, 60), (570, 330), 1, width) > 0


def inked(pixels, where, colour):
    """Ink filters the light, so what lies under it shows through."""
    opacity = cv2.GaussianBlur(where.astype(np.float32), (0, 0), 1.5)[..., None]
    return (pixels * np.divide(colour, GLASS) ** opacity).astype(np.uint8)


@pytest.fixture
def mask_of(tmp_path):
    def mask(pixels):
        with open_slide(write_slide(tmp_path / "a.tif", pixels, mpp=MPP)) as slide:
            return find_tissue(slide).mask

    return mask


@pytest.mark.parametrize("stain", STAINS)
def test_tissue_of_every_stain_is_found_up_to_its_edge(mask_of, stain):
    mask = mask_of(blob(STAINS[stain]))
    assert mask[disc(0.34)].mean() > 0.97
    assert not mask[~disc(0.36)].any()


def test_blood_inside_tissue_is_tissue_however_even(mask_of):
    pixels = blob(PINK)
    pixels[disc(0.12)] = BLOOD
    assert mask_of(pixels)[disc(0.34)].all()


@pytest.mark.parametrize("colour", [BLOOD, (170, 188, 220)], ids=["bloody", "counterstained"])
def test_a_needle_biopsy_is_not_taken_for_a_stroke(mask_of, colour):
    pixels = np.where(stroke()[..., None], blob(colour, radius=2), blob())
    assert mask_of(pixels)[stroke()].mean() > 0.95


def test_fat_is_tissue_though_it_is_mostly_empty(mask_of):
    pixels = blob()
    walls = (np.indices(SIZE[::-1]) % 9 == 0).any(axis=0)
    pixels[walls & disc(0.35)] = (228, 205, 222)
    assert mask_of(pixels)[disc(0.33)].mean() > 0.95


def test_a_slide_that_is_all_tissue_is_kept_whole(mask_of):
    assert mask_of(draw(SIZE, mpp=MPP, blobs=[(0.5, 0.5, 2, PINK), (0.3, 0.5, 0.4, BLOOD)])).all()


def test_every_core_of_a_microarray_is_found(mask_of):
    cores = [(x / 10, y / 7, 0.02, PINK) for x in range(1, 10) for y in range(1, 7)]
    mask = mask_of(draw(SIZE, mpp=MPP, blobs=cores))
    assert cv2.connectedComponents(mask.astype(np.uint8))[0] - 1 == len(cores)


# Over pink tissue, pale blue and violet ink have the colour of haematoxylin.
@pytest.mark.parametrize("pen", [pen for pen in PENS if pen not in ("pale blue", "violet")])
def test_a_stroke_is_left_out_and_the_tissue_beside_it_is_kept(mask_of, pen):
    mask = mask_of(inked(blob(PINK), stroke(), PENS[pen]))
    assert mask[stroke()].mean() < 0.02
    assert mask[disc(0.34) & ~stroke(44)].mean() > 0.98


def run_dry(pixels, pen, faded):
    """A stroke that is `faded` along 60 px of its middle."""
    dry = stroke() & disc(0.075)
    return inked(inked(pixels, stroke() & ~dry, PENS[pen]), dry, faded)


@pytest.mark.parametrize(
    ("under", "pen", "faded"),
    [(PINK, "black", (120, 118, 120)), ((236, 226, 238), "blue", (185, 205, 232))],
    ids=["black", "blue"],
)
def test_a_stroke_is_left_out_where_the_pen_ran_dry_too(mask_of, under, pen, faded):
    mask = mask_of(run_dry(blob(under), pen, faded))
    assert mask[stroke()].mean() < 0.02
    assert mask[disc(0.34) & ~stroke(44)].mean() > 0.98


@pytest.mark.parametrize("stain", ["dark tumour", "blood", "counterstain", "DAB"])
def test_tissue_in_the_colours_of_ink_is_kept_beside_a_stroke(mask_of, stain):
    mask = mask_of(inked(blob(STAINS[stain]), stroke(), PENS["black"]))
    assert mask[disc(0.34) & ~stroke(56)].mean() > 0.97


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("mark", [stroke(), disc(0.08)], ids=["stroke", "dot"])
def test_a_slide_with_only_ink_has_no_tissue(tmp_path, pen, mark):
    path = write_slide(tmp_path / "a.tif", inked(blob(), mark, PENS[pen]), mpp=MPP)
    with open_slide(path) as slide, pytest.raises(NoTissue):
        cut_grid(slide, MPP, 16)


@pytest.mark.parametrize("glass", [(255, 255, 255), GLASS, (226, 218, 228), (238, 234, 220), 0])
def test_noisy_dusty_glass_of_any_tint_is_empty(mask_of, glass):
    rng = np.random.default_rng(0)
    pixels = rng.normal(glass, 2, (400, 600, 3)).clip(0, 255).astype(np.uint8)
    for x, y in rng.integers(0, 400, (30, 2)).tolist():
        cv2.circle(pixels, (x, y), 1 + x % 4, [60 + y // 4] * 3, cv2.FILLED)
    assert mask_of(pixels).mean() < 0.001


@pytest.mark.parametrize("name", ["pen_green", "coverslip_edge"])
@pytest.mark.parametrize("side", [5, 8, 16])
def test_patches_on_real_marks_are_left_out_and_their_neighbours_kept(real_data, name, side):
    path = real_data / "thumbnails" / f"{name}.png"
    with open_slide(path, mpp=25) as slide:
        corners = cut_grid(slide, 25, side).coords // side

    def share(mask):
        rows, columns = len(mask) // side, mask.shape[1] // side
        return mask[: rows * side, : columns * side].reshape(rows, side, columns, side).mean((1, 3))

    marked = share(np.asarray(Image.open(path.with_stem(f"{name}_mask"))))
    red, green, _ = np.asarray(Image.open(path), int).transpose(2, 0, 1)
    near = cv2.dilate(marked, np.ones((5, 5))) > 0.5
    beside = near & (marked == 0) & (share(red - green > 25) > 0.5)
    kept = np.zeros(np.add(marked.shape, 1), bool)
    kept[corners[:, 1], corners[:, 0]] = True
    assert kept[:-1, :-1][marked > 0.5].mean() < 0.05
    assert kept[:-1, :-1][beside].mean() > 0.9


@pytest.mark.parametrize(
    ("number", "box"),
    [
        (101, (798, 12, 1024, 614)),
        (141, (347, 0, 695, 300)),
        (161, (862, 345, 958, 768)),
        (261, (616, 0, 833, 76)),
    ],
)
def test_real_writing_on_glass_has_no_tissue(real_data, tmp_path, number, box):
    picture = Image.open(real_data / f"thumbnails/pen/thumbnail_{number:05}.jpg")
    picture.crop(box).save(tmp_path / "a.png")
    with open_slide(tmp_path / "a.png", mpp=25) as slide, pytest.raises(NoTissue):
        cut_grid(slide, 25, 5)


def test_real_tumour_with_a_blue_cast_is_not_taken_for_ink(real_data, tmp_path):
    files = sorted((real_data / "lung_patches/adenocarcinoma").glob("*.jpg"))[::7][:100]
    patches = np.array([np.asarray(Image.open(file)) for file in files])
    mosaic = np.hstack(np.hstack(patches.reshape(10, 10, 224, 224, 3)))
    with open_slide(write_slide(tmp_path / "a.tif", mosaic)) as slide:
        assert len(cut_grid(slide, 0.5, 224)) >= 97


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("21-rgb.png", 0.4, 0.5),
        ("Rat-Kidney_PanCytokeratin.jpg", 0.8, 0.5),
        ("Rat-Kidney_PanCytokeratin.jpg", 0.45, 0.5),
        ("slide-scan.png", 0.7, 0.55),
        ("pen/thumbnail_00241.jpg", 0.75, 0.17),
    ],
    ids=["pale", "counterstain", "DAB", "fat", "blood"],
)
def test_real_tissue_that_is_hard_to_see_is_found(real_data, name, x, y):
    with open_slide(real_data / "thumbnails" / name) as slide:
        mask = find_tissue(slide).mask
    row, column = round(y * len(mask)), round(x * mask.shape[1])
    assert mask[row - 15 : row + 15, column - 15 : column + 15].mean() > 0.9
