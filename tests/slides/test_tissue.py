import cv2
import numpy as np
import pytest
from PIL import Image

from tests.drawing import GLASS, PINK, draw, write_slide
from tpmil.errors import NoTissue
from tpmil.slides.grid import find_patches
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
        find_patches(slide, MPP, 16)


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
        corners = find_patches(slide, 25, side).grid.coords // side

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
        find_patches(slide, 25, 5)


def test_real_tumour_with_a_blue_cast_is_not_taken_for_ink(real_data, tmp_path):
    files = sorted((real_data / "lung_patches/adenocarcinoma").glob("*.jpg"))[::7][:100]
    patches = np.array([np.asarray(Image.open(file)) for file in files])
    mosaic = np.hstack(np.hstack(patches.reshape(10, 10, 224, 224, 3)))
    with open_slide(write_slide(tmp_path / "a.tif", mosaic)) as slide:
        assert len(find_patches(slide, 0.5, 224).grid) >= 97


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


def patches_of(path, **options):
    """The patches' corners, and the count of those left out as ink."""
    with open_slide(path) as slide:
        found = find_patches(slide, 2, 64, **options)
    return set(map(tuple, found.grid.coords.tolist())), found.inked


@pytest.fixture
def scanned(tmp_path):
    """Like `patches_of`, for pixels at 2 µm/px, where cells show and a patch is 64 px wide."""
    return lambda pixels, **options: patches_of(
        write_slide(tmp_path / "scan.tif", pixels, mpp=2), **options
    )


def section(cytoplasm, nuclei=(90, 50, 120), radius=0.42):
    """A round section at 2 µm/px, with nuclei and with clefts between its cells."""
    pixels = draw((1024, 1024), mpp=2, blobs=[(0.5, 0.5, radius, cytoplasm)])
    outside = (pixels == GLASS).all(axis=2)
    rng = np.random.default_rng(0)
    for colour in (nuclei, GLASS):
        for centre in rng.integers(0, 1024, (6000, 2)).tolist():
            cv2.circle(pixels, centre, 2, colour, cv2.FILLED)
    pixels[outside] = GLASS
    return pixels


def with_stroke(pixels, colour, start=448, end=576):
    """A stroke down the whole slide, by default over two columns of patches."""
    where = np.zeros(pixels.shape[:2], bool)
    where[:, start:end] = True
    return inked(pixels, where, colour)


def columns(patches):
    return {x for x, _ in patches}


@pytest.mark.parametrize("stain", [(95, 165, 150), (60, 110, 195)], ids=["green", "blue"])
def test_a_trichrome_is_kept_up_to_its_edge(scanned, stain):
    kept, left_out = scanned(section(stain))
    assert scanned(section(PINK, radius=0.41))[0] <= kept <= scanned(section(PINK, radius=0.43))[0]
    assert left_out == 0


def test_two_stains_that_add_up_to_grey_are_tissue(scanned):
    brown = (np.indices((1024, 1024)) // 2).sum(axis=0) % 2 == 0
    stains = [section(colour, colour, radius=2) for colour in [(185, 160, 135), (135, 160, 185)]]
    assert len(scanned(np.where(brown[..., None], *stains))[0]) == 16 * 16


def test_every_cluster_of_a_pap_smear_is_kept(scanned):
    pixels, cells = draw((1024, 1024), blobs=[]), section((90, 170, 190), radius=2)
    clusters = {(x, y) for x in range(64, 1024, 192) for y in range(64, 1024, 192)}
    for x, y in clusters:
        pixels[y : y + 64, x : x + 64] = cells[y : y + 64, x : x + 64]
    assert scanned(pixels) == (clusters, 0)


@pytest.mark.parametrize("pen", ["green", "blue", "black"])
@pytest.mark.parametrize("stain", [PINK, (95, 165, 150)], ids=["eosin", "trichrome"])
def test_ink_is_left_out_though_cells_show_through_it(scanned, stain, pen):
    clean, _ = scanned(section(stain))
    kept, _ = scanned(with_stroke(section(stain), PENS[pen]))
    assert not columns(kept) & {448, 512}
    assert kept >= {(x, y) for x, y in clean if not 384 <= x <= 576}


def test_pale_ink_is_told_from_a_stain_by_covering_the_clefts_too(scanned):
    kept, _ = scanned(with_stroke(section(PINK, radius=2), (110, 205, 170)))
    assert not columns(kept) & {448, 512}


def test_a_long_band_of_red_muscle_is_not_taken_for_a_stroke(scanned):
    pixels = section(PINK, radius=2)
    pixels[:, 448:512] = (205, 30, 45)
    pixels[:, 448:512:4] = GLASS  # The clefts between its fibres.
    assert len(scanned(pixels)[0]) == 16 * 16


def test_grey_grit_is_not_tissue_though_it_is_as_sharp_as_cells(scanned):
    with pytest.raises(NoTissue):
        scanned(section((120, 120, 120), nuclei=(40, 40, 40)))


def test_thin_red_ink_is_left_out_on_a_slide_that_has_a_red_mark(scanned):
    thin = with_stroke(section(PINK, radius=2), (235, 165, 160), 704, 832)
    kept, _ = scanned(with_stroke(thin, PENS["red"], 192, 320))
    assert columns(kept) == set(range(0, 1024, 64)) - {192, 256, 704, 768}


def test_black_ink_that_thins_to_brown_is_not_tissue(scanned):
    glass = draw((1024, 1024), blobs=[])
    pixels = with_stroke(glass, PENS["black"])
    pixels[600:] = with_stroke(glass, (95, 80, 62))[600:]
    with pytest.raises(NoTissue, match="left out as ink"):
        scanned(pixels)


def test_patches_left_out_as_ink_are_counted_and_can_be_taken_back(scanned):
    pixels = with_stroke(section(PINK, radius=2), PENS["green"], 456, 568)
    kept, left_out = scanned(pixels)
    assert (len(kept), left_out) == (14 * 16, 2 * 16)
    kept, left_out = scanned(pixels, keep_ink=True)
    assert (len(kept), left_out) == (16 * 16, 0)


def test_even_opaque_ink_on_glass_can_be_taken_back(scanned):
    pixels = with_stroke(draw((1024, 1024), blobs=[]), (25, 25, 25))
    assert columns(scanned(pixels, keep_ink=True)[0]) == {448, 512}


@pytest.mark.parametrize("background", [GLASS, (0, 0, 0)], ids=["glass", "black"])
def test_an_empty_slide_is_not_said_to_hold_ink(scanned, background):
    with pytest.raises(NoTissue, match=r"on scan\.tif\.$"):
        scanned(np.full((512, 512, 3), background, np.uint8))


@pytest.mark.parametrize("keep_ink", [False, True])
def test_a_black_background_gives_the_same_patches_as_glass(scanned, keep_ink):
    pixels = section(STAINS["dark tumour"])
    unscanned = np.zeros(pixels.shape[:2], bool)
    unscanned[:, :290] = unscanned[:70] = unscanned[480:610, 480:610] = True
    on_glass, on_black = (
        scanned(np.where(unscanned[..., None], np.uint8(fill), pixels), keep_ink=keep_ink)
        for fill in (GLASS, 0)
    )
    assert on_black == (on_glass[0], 0)


def test_tinted_glass_is_not_tissue_when_little_of_the_slide_was_scanned(scanned):
    pixels = np.zeros((2048, 2048, 3), np.uint8)
    pixels[:384, :384] = (226, 214, 228)
    pixels[128:192, 128:192] = section(PINK)[512:576, 512:576]
    assert scanned(pixels)[0] == {(128, 128)}


def test_ink_that_is_pure_black_at_its_core_is_not_taken_for_an_unscanned_area(scanned):
    light = np.clip((np.abs(np.arange(1024) - 512) - 64) / 48, 0, 1) ** 2
    pixels = (section(PINK, radius=2) * light[:, None]).astype(np.uint8)
    assert columns(scanned(pixels, keep_ink=True)[0] - scanned(pixels)[0]) >= {448, 512}


@pytest.mark.parametrize(("name", "count"), [("green_trichrome", 25), ("pap_drawn", 16)])
def test_the_green_stains_of_the_test_data_are_kept(real_data, name, count):
    kept, left_out = patches_of(real_data / f"awkward/green-stain/{name}.tif")
    assert (len(kept), left_out) == (count, 0)


def test_real_tissue_gives_the_same_patches_on_black_as_on_glass(real_data):
    folder = real_data / "awkward/black-background"
    assert patches_of(folder / "black.tif") == (patches_of(folder / "same_but_glass.tif")[0], 0)


def enlarged(picture, path):
    pixels = np.asarray(Image.open(picture).convert("RGB"))
    return write_slide(path, cv2.resize(pixels, None, fx=12, fy=12), downsamples=(1, 8))


def test_patches_under_a_real_red_pen_are_left_out(real_data, tmp_path):
    kept, _ = patches_of(enlarged(real_data / "awkward/pen/pen_red.png", tmp_path / "a.tif"))
    marked = np.asarray(Image.open(real_data / "awkward/pen/pen_red_mask.png").convert("1"))
    assert len(kept) > 470
    assert max(marked[y // 12 :, x // 12 :][:21, :21].mean() for x, y in kept) < 0.5


def test_a_real_black_stroke_on_glass_has_no_tissue(real_data, tmp_path):
    with pytest.raises(NoTissue, match="left out as ink"):
        patches_of(enlarged(real_data / "awkward/pen/pen_black.png", tmp_path / "a.tif"))


def test_real_green_ink_is_left_out_though_cells_show_through_it(real_data):
    with open_slide(real_data / "thumbnails/tcga-green-pen.png", mpp=2) as slide:
        found = find_patches(slide, 2, 64)
    assert found.inked > 20
    assert len(found.grid) > 80
