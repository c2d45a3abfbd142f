"""Slide formats that TPMIL knows by their extension and cannot read, and how to convert them."""

from dataclasses import dataclass
from pathlib import Path

from tpmil.errors import TPMILError

WITH_BIO_FORMATS = "to OME-TIFF with QuPath, or with bioformats2raw and then raw2ometiff"
_WITH_SCANNER = "to SVS or TIFF with the scanner's own software"


@dataclass(frozen=True)
class Format:
    name: str
    conversion: str


UNSUPPORTED = {
    ".vsi": Format("Olympus VSI", WITH_BIO_FORMATS),
    ".nd2": Format("Nikon ND2", WITH_BIO_FORMATS),
    ".lif": Format("Leica LIF", WITH_BIO_FORMATS),
    ".zvi": Format("Zeiss ZVI", WITH_BIO_FORMATS),
    ".jp2": Format("JPEG 2000", WITH_BIO_FORMATS),
    ".isyntax": Format("Philips iSyntax", "to OME-TIFF with isyntax2raw and then raw2ometiff"),
    ".i2syntax": Format("Philips iSyntax", _WITH_SCANNER),
    ".zarr": Format("Zarr", "to OME-TIFF with QuPath, or with raw2ometiff"),
    ".kfb": Format("KFBIO", _WITH_SCANNER),
    ".sdpc": Format("Sqray SDPC", _WITH_SCANNER),
    ".tmap": Format("UNIC TMAP", _WITH_SCANNER),
    ".mdsx": Format("Motic", _WITH_SCANNER),
}


def check_supported(path: Path) -> None:
    """The extension decides, because a VSI file is a valid TIFF that holds only previews."""
    if known := UNSUPPORTED.get(path.suffix.lower()):
        raise TPMILError(
            f"{path.name} is in the {known.name} format, which TPMIL cannot read. Convert it "
            f"{known.conversion}, and save the result beside it under the same name."
        )
