import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests.drawing import jpeg_claiming, write_slide
from tpmil.errors import TPMILError, UnreadableRegion
from tpmil.slides.coordinates import Box
from tpmil.slides.finding import find_slides
from tpmil.slides.slide import open_slide

TILED = {"tile": (240, 240)}
TIFF_LAYOUTS = {
    "jpeg": TILED | {"compression": "jpeg"},
    "jpeg strips": {"compression": "jpeg", "rowsperstrip": 48},
    "jpeg 2000": TILED | {"compression": "jpeg2000"},
    "webp": TILED | {"compression": "webp"},
    "bigtiff": TILED | {"bigtiff": True, "byteorder": ">"},
    "untiled": {},
    "lzw strips": {"compression": "lzw", "rowsperstrip": 37, "predictor": True},
    "one strip": {"compression": "zlib", "rowsperstrip": 10_000},
    "planes": TILED | {"planarconfig": "separate"},
    "untiled planes": {"planarconfig": "separate"},
}


@pytest.mark.parametrize("layout", TIFF_LAYOUTS)
def test_every_tiff_layout_gives_its_pixels(tmp_path, pixels, difference, layout):
    pixels = pixels[200:700, 300:900]
    stored = np.moveaxis(pixels, 2, 0) if "planes" in layout else pixels
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **TIFF_LAYOUTS[layout])
    with open_slide(tmp_path / "a.tif") as slide:
        region = slide.read(Box(130, 70, 470, 430), (470, 430))
    assert difference(region, pixels[70:, 130:]) <= (2 if "jpeg" in layout else 0)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_plain_picture_is_a_slide_with_no_scale(tmp_path, pixels, difference, name):
    Image.fromarray(pixels[:600, :600]).save(tmp_path / name, dpi=(2400, 2400), quality=95)
    with open_slide(tmp_path / name) as slide:
        assert slide.mpp is None
        assert difference(slide.read(Box(300, 200, 99, 99), (99, 99)), pixels[200:299, 300:399]) < 2


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_is_glass(tmp_path, name):
    Image.fromarray(np.uint8([[[0, 0, 0, 0], [9, 8, 7, 255]]])).save(tmp_path / name)
    with open_slide(tmp_path / name) as slide:
        assert slide.read(slide.bounds, (2, 1)).tolist() == [[[255, 255, 255], [9, 8, 7]]]


def test_a_scan_with_an_offset_has_bounds_and_glass_around_them(leica, pixels):
    with open_slide(leica) as slide:
        assert slide.bounds == Box(1001, 603, 1536, 1024)
        assert np.array_equal(slide.read(slide.bounds, (1536, 1024)), pixels)
        assert (slide.read(Box(0, 0, 900, 900), (90, 90)) == 255).all()


def test_an_ome_tiff_gives_its_pyramid_and_its_scale(tmp_path, pixels):
    scale = {f"PhysicalSize{axis}": 250 for axis in "XY"}
    scale |= {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tiff") as writer:
        writer.write(pixels[:64, :96], metadata={"PhysicalSizeX": 9, "PhysicalSizeY": 9})
        writer.write(pixels, subifds=1, metadata=scale, **TILED)
        writer.write(pixels[::4, ::4], subfiletype=1, **TILED)
    with open_slide(tmp_path / "a.ome.tiff") as slide:
        assert (slide.id, slide.mpp, slide.downsamples) == ("a", 0.25, (1, 4))


@pytest.mark.parametrize("kind", ["jpeg", "zlib", "ome"])
@pytest.mark.parametrize("side", [64, 512])
def test_a_label_is_given_on_request_and_never_taken_for_the_scan(tmp_path, kind, side):
    """Aperio's JPEG is read through tifffile, and its other codecs through OpenSlide."""
    parts = [("scan", 256, 200, 0), ("thumbnail", 32, 200, 0)]
    parts += [("label", side, 10, 1), ("macro", side + 16, 90, 9)]
    with tifffile.TiffWriter(tmp_path / "a.svs", ome=kind == "ome") as writer:
        for name, size, grey, subfiletype in parts:
            aperio = {"description": f"Aperio Library\n{name} |MPP = 0.5", "metadata": None}
            aperio |= {"compression": kind, "subfiletype": subfiletype}
            options = {"metadata": {"Name": f"{name} image"}} if kind == "ome" else aperio
            tiles = TILED if name == "scan" else {}
            writer.write(np.full((size, size, 3), grey, np.uint8), **options, **tiles)
    with open_slide(tmp_path / "a.svs") as slide:
        assert (slide.bounds, slide.downsamples) == (Box(0, 0, 256, 256), (1,))
        assert slide.has_label and slide.label().getcolors() == [(side**2, (10, 10, 10))]


def test_a_slide_without_a_label_gives_none(tmp_path, pixels, leica):
    Image.fromarray(pixels[:9, :9]).save(tmp_path / "a.png")
    for path in leica, write_slide(tmp_path / "a.tif", pixels), tmp_path / "a.png":
        with open_slide(path) as slide:
            assert (slide.has_label, slide.label()) == (False, None)


def test_a_real_label_has_the_same_pixels_as_in_openslide(real_data):
    path = real_data / "slides/CMU-1-Small-Region.svs"
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        assert np.array_equal(slide.label(), reference.associated_images["label"].convert("RGB"))


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((300, 300), "uint8", TILED),
        ((3, 300, 300), "uint8", {"photometric": "minisblack", "ome": True}),
        ((300, 300, 3), "uint16", TILED),
    ],
)
def test_fluorescence_is_refused_by_name(tmp_path, shape, dtype, options):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, dtype), **options)
    with pytest.raises(TPMILError, match=r"a\.tif is a fluorescence or greyscale image"):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize("content", [b"", b"hello", b"II*\x00\xff\xff\xff\x0f", b"\x89PNG\r\n"])
def test_a_file_that_is_no_slide_gets_one_sentence(tmp_path, capfd, content):
    (tmp_path / "a.svs").write_bytes(content)
    with pytest.raises(TPMILError, match=r"^a\.svs is not a slide[^.]*\.$"):
        open_slide(tmp_path / "a.svs")
    assert capfd.readouterr().err == ""


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TPMILError, match=r"a\.svs cannot be opened: No such file"):
        open_slide(tmp_path / "a.svs")


def test_a_half_copied_tiff_is_refused(tmp_path, pixels):
    path = write_slide(tmp_path / "a.tif", pixels)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(TPMILError, match="cut short"):
        open_slide(path)


def test_a_half_copied_picture_is_unreadable(tmp_path, pixels):
    path = tmp_path / "a.jpg"
    Image.fromarray(pixels).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with open_slide(path) as slide, pytest.raises(UnreadableRegion):
        slide.read(slide.bounds, (10, 10))


@pytest.mark.filterwarnings("error")
def test_a_picture_is_held_to_our_limit_and_not_to_pillows(tmp_path):
    with open_slide(jpeg_claiming(tmp_path / "a.jpg", 13_000)) as slide:
        assert slide.bounds.width == 13_000
    for side in 13_100, 30_000:
        with pytest.raises(TPMILError, match="more than 170,000,000 pixels in one piece"):
            open_slide(jpeg_claiming(tmp_path / "a.jpg", side))


def test_damage_inside_a_jpeg_tile_is_not_painted_over(tmp_path, pixels):
    path = write_slide(tmp_path / "a.tif", pixels[256:512, 256:512], downsamples=(1,))
    data = path.read_bytes()
    path.write_bytes(data[:-4000] + bytes(4000))
    with open_slide(path) as slide, pytest.raises(UnreadableRegion):
        slide.read(slide.bounds, (256, 256))


def test_an_unknown_compression_is_named_and_not_called_damage(tmp_path, pixels):
    path = write_slide(tmp_path / "a.tif", pixels[:256, :256], downsamples=(1,))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(9)
    with pytest.raises(TPMILError, match=r"a\.tif uses TIFF compression 9"):
        open_slide(path)


def test_a_tile_that_aperio_lost_from_a_coarse_level_is_not_glass(tmp_path, pixels, difference):
    path = write_slide(tmp_path / "a.svs", pixels, description="Aperio Library\n|MPP = 0.5")
    with open_slide(path) as slide:
        whole = slide.thumbnail(384)
    with tifffile.TiffFile(path, mode="r+") as file:
        counts = file.pages[1].tags["TileByteCounts"]
        counts.overwrite((0, *counts.value[1:]))
    with open_slide(path) as slide:
        assert difference(slide.thumbnail(384), whole) < 2


def test_a_broken_colour_profile_does_not_cost_the_slide(tmp_path, pixels):
    options = {"description": "Aperio Library", "compression": "zlib", "iccprofile": b"broken"}
    with open_slide(write_slide(tmp_path / "a.svs", pixels[:256, :256], **options)) as slide:
        assert slide.icc_profile is None


def test_a_dicom_folder_opens_as_one_pyramid_with_its_label(tmp_path, write_dicom, pixels):
    scan, label = pixels[256:512, 256:512], pixels[:32, :32]
    for name, image, kind in ("a", label, "LABEL"), ("b", scan, "VOLUME"):
        write_dicom(tmp_path / f"{name}.dcm", 1, image, kind)
    write_dicom(tmp_path / "c.dcm", 1, scan[::4, ::4], "VOLUME")
    (path,) = find_slides([tmp_path])
    with open_slide(path) as slide:
        assert (slide.mpp, slide.downsamples) == (0.5, (1, 4))
        assert np.array_equal(slide.read(slide.bounds, (256, 256)), scan)
        assert np.array_equal(slide.label(), label)


@pytest.mark.parametrize(
    "name",
    [
        "CMU-1-Small-Region.svs",
        "tcga-cr-7395-01a-01-ts1.svs",
        "cmu-wrong-mpp.tiff",
        "breast-96dpi.tiff",
        "camelyon.dcm",
    ],
)
def test_real_slides_give_the_same_pixels_as_openslide(real_data, name):
    path = real_data / "slides" / name
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        expected = np.asarray(reference.read_region((700, 200), 0, (400, 400)))[..., :3]
        assert np.array_equal(slide.read(Box(700, 200, 400, 400), (400, 400)), expected)


def test_a_real_ome_tiff_that_openslide_refuses_is_read(real_data):
    path = real_data / "slides/bioformats-jpeg.ome.tiff"
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(slide.bounds, (512, 512)), tifffile.imread(path))
