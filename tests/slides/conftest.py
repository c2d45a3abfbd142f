import numpy as np
import pydicom
import pytest
import tifffile
from pydicom.uid import ExplicitVRLittleEndian, VLWholeSlideMicroscopyImageStorage

from tests.drawing import draw

LEICA = """<?xml version="1.0"?>
<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection name="c" uuid="c" sizeX="2000000" sizeY="1500000"><barcode>YQ==</barcode>
<image name="i" uuid="i"><creationDate>2020-01-01T00:00:00.00Z</creationDate>
<device model="m" version="1"/>
<pixels sizeX="{w}" sizeY="{h}"><dimension sizeX="{w}" sizeY="{h}" r="0" ifd="0"/></pixels>
<view sizeX="{nm_w}" sizeY="{nm_h}" offsetX="{nm_x}" offsetY="{nm_y}" spacingZ="0"/>
<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
<illuminationSettings><numericalAperture>0.4</numericalAperture>
<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
</image></collection></scn>"""


@pytest.fixture(scope="session")
def pixels():
    return draw()


@pytest.fixture
def leica(tmp_path, pixels):
    """`pixels` at 0.5 µm/px, scanned at (1001, 603) of a slide that is otherwise transparent."""
    h, w = pixels.shape[:2]
    xml = LEICA.format(w=w, h=h, nm_w=w * 500, nm_h=h * 500, nm_x=1001 * 500, nm_y=603 * 500)
    path = tmp_path / "leica.scn"
    tifffile.imwrite(
        path,
        pixels,
        tile=(256, 256),
        compression="zlib",
        description=xml,
        metadata=None,
        resolution=(2e4, 2e4),
        resolutionunit="centimeter",
    )
    return path


@pytest.fixture
def write_dicom():
    """Write one file of a series, 128 µm wide. Without `pixels` it can only be listed."""

    def write(path, series, pixels=None, kind="VOLUME"):
        data = pydicom.Dataset()
        data.SOPClassUID = VLWholeSlideMicroscopyImageStorage
        data.SOPInstanceUID = pydicom.uid.generate_uid()
        data.SeriesInstanceUID = f"1.2.{series}"
        if pixels is not None:
            data.set_pixel_data(np.ascontiguousarray(pixels), "RGB", 8)
            data.ImageType = ["ORIGINAL", "PRIMARY", kind, "NONE"]
            data.TotalPixelMatrixRows, data.TotalPixelMatrixColumns = pixels.shape[:2]
            data.NumberOfFrames, data.DimensionOrganizationType = 1, "TILED_FULL"
            shared, measures = pydicom.Dataset(), pydicom.Dataset()
            measures.PixelSpacing = [0.128 / pixels.shape[1]] * 2
            shared.PixelMeasuresSequence = [measures]
            data.SharedFunctionalGroupsSequence = [shared]
        data.file_meta = pydicom.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        path.parent.mkdir(parents=True, exist_ok=True)
        data.save_as(path, enforce_file_format=True)
        return path

    return write


@pytest.fixture(scope="session")
def difference():
    return lambda a, b: np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()
