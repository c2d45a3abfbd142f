"""The many ways in which writers store a brightfield scan in a TIFF."""

import io

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests.drawing import PINK, PURPLE, draw
from tpmil.errors import TPMILError, UnreadableRegion
from tpmil.slides.coordinates import Box, to_scan
from tpmil.slides.grid import find_patches
from tpmil.slides.readers.tiff_colour import looks_brightfield
from tpmil.slides.slide import open_slide

SCAN = draw((600, 400))
PLANES = np.moveaxis(SCAN, 2, 0)
TILED = {"tile": (128, 128), "compression": "zlib"}
GREY = {"photometric": "minisblack"}
JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"


def whole(path):
    with open_slide(path) as slide:
        return slide.read(slide.bounds, (slide.bounds.width, slide.bounds.height))


def write_channels(path, planes=PLANES, axes="CYX", **metadata):
    """As raw2ometiff does: a page for each channel, with its pyramid in SubIFDs."""
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(planes, subifds=1, metadata={"axes": axes} | metadata, **GREY, **TILED)
        writer.write(planes[..., ::4, ::4], subfiletype=1, **GREY, **TILED)
    return path


def test_three_ome_channels_give_an_rgb_pyramid_with_its_scale(tmp_path):
    path = write_channels(tmp_path / "a.tif", PhysicalSizeX=0.25, PhysicalSizeY=0.25)
    with open_slide(path) as slide:
        assert (slide.mpp, slide.downsamples) == (0.25, (1, 4))
        assert np.array_equal(slide.read(slide.bounds, (600, 400)), SCAN)
        assert np.array_equal(slide.read(slide.bounds, (150, 100)), SCAN[::4, ::4])


def test_channels_are_ordered_by_their_names(tmp_path):
    names = {"Name": ["Blue", "Green", "Red"]}
    with open_slide(write_channels(tmp_path / "a.tif", PLANES[::-1], Channel=names)) as slide:
        assert np.array_equal(slide.read(slide.bounds, (600, 400)), SCAN)
        assert np.array_equal(slide.read(slide.bounds, (150, 100)), SCAN[::4, ::4])


@pytest.mark.parametrize("axes", ["CZYX", "ZCYX"])
def test_focal_planes_are_not_taken_for_channels(tmp_path, axes):
    stack = np.stack([PLANES, PLANES // 2], axes.index("Z"))
    assert np.array_equal(whole(write_channels(tmp_path / "a.tif", stack, axes)), SCAN)


def test_damage_to_one_channel_makes_its_tile_unreadable(tmp_path, difference):
    path = tmp_path / "a.ome.tif"
    options = {"tile": (128, 128), "compression": "jpeg", "metadata": {"axes": "CYX"}}
    tifffile.imwrite(path, PLANES, **GREY, **options)
    assert difference(whole(path), SCAN) < 2
    with tifffile.TiffFile(path) as file:
        middle = file.pages[2].dataoffsets[6] + file.pages[2].databytecounts[6] // 2
    with path.open("r+b") as file:
        file.seek(middle)
        file.write(b"\xff\xd9")  # The marker that ends a JPEG.
    with pytest.raises(UnreadableRegion):
        whole(path)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (PLANES, {"imagej": True, "metadata": {"axes": "CYX", "mode": "composite"}}),
        (PLANES, GREY | {"planarconfig": "separate"}),
        (SCAN, GREY | {"planarconfig": "contig"}),
        (np.concatenate([PLANES, PLANES[:1]]), GREY | {"ome": True, "metadata": {"axes": "CYX"}}),
    ],
)
def test_brightfield_that_is_not_tagged_as_rgb_is_read(tmp_path, stored, options):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert np.array_equal(whole(tmp_path / "a.tif"), SCAN)


@pytest.mark.parametrize("layout", [TILED, {}, {"byteorder": ">"}])
@pytest.mark.parametrize(
    ("dtype", "white"),
    [("u2", 65535), ("u2", 4095), ("u2", 255), ("i2", 32767), ("f4", 1), ("f4", 255)],
)
def test_every_depth_gives_the_same_colours(tmp_path, dtype, white, layout):
    stored = (SCAN / 255 * white + (0 if dtype == "f4" else 0.5)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **layout)
    assert np.array_equal(whole(tmp_path / "a.tif"), SCAN)


@pytest.mark.parametrize(
    ("kinds", "values", "expected"),
    [
        (["unspecified"], [0], [90, 60, 30]),
        (["unspecified", "unassalpha"], [255, 0], [255, 255, 255]),
        (["assocalpha"], [155], [190, 160, 130]),
    ],
)
def test_only_an_extra_sample_that_is_alpha_lets_glass_through(tmp_path, kinds, values, expected):
    options = {"photometric": "rgb", "planarconfig": "contig", "extrasamples": kinds}
    tifffile.imwrite(tmp_path / "a.tif", np.uint8([[[90, 60, 30, *values]]]), **options)
    assert whole(tmp_path / "a.tif").tolist() == [[expected]]


def test_dark_tissue_with_black_around_it_is_not_called_fluorescence(tmp_path):
    planes = np.zeros_like(PLANES)
    planes[:, :100, :100] = np.reshape(PURPLE, (3, 1, 1))
    assert tuple(whole(write_channels(tmp_path / "a.tif", planes))[0, 0]) == PURPLE


@pytest.mark.parametrize(
    ("planes", "names"),
    [
        (255 - PLANES, ["Red", "Green", "Blue"]),
        ((245 - PLANES.astype(int)).clip(0).astype(np.uint16) * 16 + 100, ["1", "2", "3"]),
        (PLANES, ["DAPI", "FITC", "Cy5"]),
    ],
)
def test_three_channels_that_are_dark_or_named_after_dyes_are_refused(tmp_path, planes, names):
    with pytest.raises(TPMILError, match="fluorescence"):
        open_slide(write_channels(tmp_path / "a.tif", planes, Channel={"Name": names}))


def test_real_tissue_looks_like_brightfield_and_a_slides_negative_does_not(real_data):
    patches = sorted(real_data.glob("lung_patches/*/*.jpg"))[::20]
    pictures = [*patches, *real_data.glob("slides/*.jpg")]
    assert len(pictures) > 100
    for path in pictures:
        sample = np.asarray(Image.open(path))[::4, ::4].reshape(-1, 3)
        assert looks_brightfield(sample, 255)
        assert path in patches or not looks_brightfield(255 - sample, 255)


def test_three_focal_planes_in_grey_are_not_taken_for_colour(tmp_path):
    with pytest.raises(TPMILError, match="greyscale"):
        open_slide(write_channels(tmp_path / "a.tif", axes="ZYX"))


def test_cmyk_is_not_called_fluorescence(tmp_path):
    Image.fromarray(SCAN).convert("CMYK").save(tmp_path / "a.tif")
    with pytest.raises(TPMILError, match=r"CMYK\. Save it as RGB"):
        open_slide(tmp_path / "a.tif")


def write_qptiff(path, fields="", **options):
    photograph = np.full((700, 700, 3), 10, np.uint8)
    parts = [("FullResolution", SCAN, TILED | options), ("Thumbnail", SCAN[::8, ::8], {})]
    parts += [("ReducedResolution", SCAN[::2, ::2], TILED | {"subfiletype": 1})]
    parts += [("Overview", photograph + 80, {}), ("Label", photograph, {})]
    with tifffile.TiffWriter(path) as writer:
        for kind, image, layout in parts:
            root = "PerkinElmer-QPI-ImageDescription"
            xml = f"<{root}><ImageType>{kind}</ImageType>{fields}</{root}>"
            writer.write(
                image, description=xml, software="PerkinElmer-QPI", metadata=None, **layout
            )
    return path


def test_a_qptiff_gives_its_scan_and_label_and_not_its_larger_overview(tmp_path):
    with open_slide(write_qptiff(tmp_path / "a.qptiff")) as slide:
        assert (slide.bounds, slide.downsamples) == (Box(0, 0, 600, 400), (1, 2))
        assert slide.label().getpixel((0, 0)) == (10, 10, 10)


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ("<Objective>10x</Objective>", {"resolution": (4e4, 4e4), "resolutionunit": "centimeter"}),
        ("<ScanProfile><PixelSizeMicrons>0.25</PixelSizeMicrons></ScanProfile>", {}),
        ("<Objective>40x</Objective>", {}),
    ],
)
def test_a_qptiff_gives_its_scale_wherever_it_is_recorded(tmp_path, fields, options):
    with open_slide(write_qptiff(tmp_path / "a.qptiff", fields, **options)) as slide:
        assert slide.mpp == 0.25


@pytest.mark.parametrize(
    ("unit", "resolution", "mpp"),
    [("micron", 4, 0.25), ("\\u00B5m", 4, 0.25), ("mm", 4000, 0.25), ("pixel", 1, None)],
)
def test_imagej_gives_its_scale_in_the_unit_that_it_names(tmp_path, unit, resolution, mpp):
    options = {"resolution": (resolution, resolution), "metadata": {"unit": unit}}
    tifffile.imwrite(tmp_path / "a.tif", SCAN, imagej=True, **options)
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.mpp == mpp


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"Name": "macro image"}},
        {"description": "Aperio Image Library\nlabel 600x400", "metadata": None},
        {"description": "Macro", "metadata": None},
    ],
)
def test_a_tiff_that_holds_only_a_photograph_is_not_a_scan(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", SCAN, **options)
    with pytest.raises(TPMILError, match="only a label or a preview"):
        open_slide(tmp_path / "a.tif")


def test_an_aperio_region_saved_without_tiles_keeps_its_scale(tmp_path):
    description = "Aperio Image Library\n600x400 RAW|AppMag = 40|MPP = 0.2520"
    tifffile.imwrite(tmp_path / "a.tif", SCAN, description=description, metadata=None)
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.mpp == pytest.approx(0.252)


def write_sparse(path, **options):
    """1000 × 700 pixels in tiles of 256, of which only two in the second row are stored."""
    tile = draw((256, 256), blobs=[(0.5, 0.5, 0.45, PINK)])
    tiles = (tile if index in (0, 5, 7) else None for index in range(12))
    layout = {"shape": (700, 1000, 3), "dtype": "uint8", "tile": (256, 256)}
    tifffile.imwrite(path, tiles, compression="zlib", **layout, **options)
    # tifffile must be given the first tile, so that one is taken away afterwards.
    with tifffile.TiffFile(path, mode="r+") as file:
        counts = file.pages.first.tags["TileByteCounts"]
        counts.overwrite((0, *counts.value[1:]))
    return tile


def test_a_sparse_tiff_has_openslides_bounds_and_keeps_its_level_0_coordinates(tmp_path):
    tile = write_sparse(tmp_path / "a.tif")
    with open_slide(tmp_path / "a.tif", mpp=0.5) as slide:
        recorded = openslide.OpenSlide(slide.path).properties
        bounds = (int(recorded[f"openslide.bounds-{n}"]) for n in ("x", "y", "width", "height"))
        assert slide.bounds == Box(*bounds) == Box(256, 256, 744, 256)
        assert np.array_equal(slide.read(Box(256, 256, 256, 256), (256, 256)), tile)
        corners = to_scan(find_patches(slide, 0.5, 256).grid.coords, slide.bounds)
        assert corners.tolist() == [[0, 0], [512, 0]]


def test_a_sparse_ome_tiff_is_not_cropped_because_qupath_does_not_crop_it(tmp_path):
    write_sparse(tmp_path / "a.tif", ome=True)
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.bounds == Box(0, 0, 1000, 700)


def jpeg(**options):
    stream = io.BytesIO()
    Image.fromarray(SCAN[:256, :256]).save(stream, "JPEG", **options)
    return stream.getvalue()


def write_rgb_tagged(path, tile):
    layout = {"shape": (256, 256, 3), "dtype": "uint8", "tile": (256, 256)}
    tifffile.imwrite(path, iter([tile]), compression="jpeg", photometric="rgb", **layout)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.RGB)
    return path


def test_an_rgb_tile_with_a_jfif_marker_has_the_same_colours_as_in_openslide(tmp_path, difference):
    tile = jpeg(keep_rgb=True)
    path = write_rgb_tagged(tmp_path / "a.tif", tile[:2] + JFIF + tile[2:])
    expected = openslide.OpenSlide(path).read_region((0, 0), 0, (256, 256)).convert("RGB")
    assert np.array_equal(whole(path), expected)
    assert difference(expected, SCAN[:256, :256]) < 2


def test_a_subsampled_tile_is_ycbcr_whatever_its_tag_says(tmp_path, difference):
    path = write_rgb_tagged(tmp_path / "a.tif", jpeg(subsampling="4:2:0"))
    assert difference(whole(path), SCAN[:256, :256]) < 2
