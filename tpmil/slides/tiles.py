"""Pictures for the screen: deep-zoom tiles, thumbnails and patches."""

import functools
import io

from PIL import Image, ImageCms

from tpmil.errors import TPMILError
from tpmil.slides.coordinates import Box, fit, from_scan
from tpmil.slides.pyramid import Size
from tpmil.slides.slide import Slide

TILE_SIZE = 256
_JPEG_QUALITY = 85


def tile(slide: Slide, level: int, column: int, row: int) -> bytes:
    """A JPEG tile of the scanned area. Level 0 is one pixel, and each level doubles the last."""
    bounds = slide.bounds
    finest = (max(bounds.width, bounds.height) - 1).bit_length()
    missing = TPMILError(f"The slide has no tile {column}, {row} at zoom level {level}.")
    if not 0 <= level <= finest:
        raise missing
    step = 2 ** (finest - level)
    left, top = column * TILE_SIZE * step, row * TILE_SIZE * step
    if not (0 <= left < bounds.width and 0 <= top < bounds.height):
        raise missing
    # An edge tile's last pixel reaches past the edge; squeezing it in would shift the others.
    width = min(TILE_SIZE, -((left - bounds.width) // step))
    height = min(TILE_SIZE, -((top - bounds.height) // step))
    x, y = from_scan((left, top), bounds).tolist()
    return jpeg(_for_display(slide, Box(x, y, width * step, height * step), (width, height)))


def jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return file.getvalue()


def picture(slide: Slide, box: Box, max_side: int) -> Image.Image:
    """`box` as it should look on screen, never enlarged."""
    return _for_display(slide, box, fit(box, max_side))


def _for_display(slide: Slide, box: Box, size: Size) -> Image.Image:
    image = Image.fromarray(slide.view(box, size))
    if slide.icc_profile and (transform := _to_srgb(slide.icc_profile)):
        image = transform.apply(image)
        image.info.clear()
    return image


@functools.lru_cache(maxsize=4)
def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    try:
        srgb = ImageCms.createProfile("sRGB")
        # LittleCMS's one-pixel cache is not safe to share between threads.
        return ImageCms.buildTransform(
            io.BytesIO(profile), srgb, "RGB", "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None  # A slide with a broken profile is still worth seeing.
