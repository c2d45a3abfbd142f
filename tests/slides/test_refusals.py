"""Files that cannot be read say why, and no preview is opened in place of its scan."""

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests.drawing import write_slide
from tpmil.errors import TPMILError
from tpmil.slides.slide import open_slide

PREVIEW = np.full((64, 64, 3), 200, np.uint8)


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("a.mrxs", [], "data folder, a, is missing"),
        ("a.mrxs", ["Data0000.dat"], "has no Slidedat.ini"),
        ("a.MRXS", ["Slidedat.ini"], "lower case"),
        ("a.mrxs", ["Slidedat.ini"], "OpenSlide cannot read a.mrxs"),
    ],
)
def test_a_mirax_preview_is_never_opened_without_its_data(tmp_path, name, files, cause):
    Image.fromarray(PREVIEW).save(tmp_path / name, "JPEG")
    for file in files:
        (tmp_path / "a").mkdir()
        (tmp_path / "a" / file).touch()
    with pytest.raises(TPMILError, match=cause):
        open_slide(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("a.VSI", "Olympus VSI.*bioformats2raw"), ("a.isyntax", "isyntax2raw"), ("a.kfb", "to SVS")],
)
def test_an_unsupported_format_says_how_to_convert_it_even_if_it_is_a_tiff(tmp_path, name, advice):
    tifffile.imwrite(tmp_path / name, PREVIEW)
    with pytest.raises(TPMILError, match=f"^{name} .*{advice}"):
        open_slide(tmp_path / name)


def test_a_zarr_is_called_a_zarr_and_not_a_folder(tmp_path):
    (tmp_path / "a.ome.zarr").mkdir()
    with pytest.raises(TPMILError, match=r"^a\.ome\.zarr is in the Zarr format.*OME-TIFF"):
        open_slide(tmp_path / "a.ome.zarr")


def test_the_macro_image_of_a_half_copied_scanner_file_is_not_opened(tmp_path):
    path = tmp_path / "a.bif"
    with tifffile.TiffWriter(path) as writer:
        xmp = (700, "B", 0, b"<Metadata><iScan/></Metadata>", True)
        writer.write(PREVIEW, software="ScanOutputManager", metadata=None, extratags=[xmp])
        writer.write(PREVIEW.repeat(4, 0), tile=(64, 64), metadata=None)
    with tifffile.TiffFile(path) as file:
        end = file.pages[1].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(TPMILError, match=r"a\.bif comes from a slide scanner, but is incomplete"):
        open_slide(path)


@pytest.mark.parametrize(("tag", "value"), [("Compression", 9), ("ImageWidth", 0)])
def test_openslide_gives_its_own_reason_for_a_file_that_it_refuses(tmp_path, tag, value):
    path = write_slide(tmp_path / "a.svs", PREVIEW, downsamples=(1,), description="Aperio Library")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[tag].overwrite(value)
    with pytest.raises(openslide.OpenSlideError) as theirs:
        openslide.OpenSlide(path)
    with pytest.raises(TPMILError, match=r"a\.svs") as ours:
        open_slide(path)
    assert str(theirs.value) in str(ours.value)


def test_a_czi_in_jpeg_xr_is_not_called_damaged(real_data):
    with pytest.raises(TPMILError, match=r"JPEG XR compression is not supported.*OME-TIFF"):
        open_slide(real_data / "awkward/czi-jpegxr/jpegxr.czi")
