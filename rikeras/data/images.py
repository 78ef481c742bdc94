"""Decodes image files with Pillow, and refuses those from which it would drop something."""

import os

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from rikeras.arguments import InputError

SUFFIXES = ".bmp .gif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
GREY_MODES = ("L", "I", "I;16", "I;16B", "F")


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """(height, width, channels) in the file's own bit depth, the way up that a viewer shows it."""
    try:
        with Image.open(path) as image:
            _require_whole(image, path)
            pixels = np.asarray(_as_shown(ImageOps.exif_transpose(image)))
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be decoded ({error}).") from error
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("=")))


def _require_whole(image: ImageFile.ImageFile, path: str | os.PathLike[str]) -> None:
    if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # MPO adds only previews.
        raise InputError(f"{path} has several pages; save the one you want, or use an .npz file.")
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        deep = max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8
        extra_bands = TiffImagePlugin.EXTRASAMPLES in image.tag_v2 or image.mode == "RGBA"
    else:
        deep, extra_bands = image.format == "PNG" and ";16" in str(image.tile[0].args), False
    if extra_bands or (deep and image.mode not in GREY_MODES):
        raise InputError(f"{path} has extra bands or 16-bit colour; use an .npz file for those.")


def _as_shown(image: Image.Image) -> Image.Image:
    if image.mode in GREY_MODES:
        return image
    mode = "L" if image.mode in ("1", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)
