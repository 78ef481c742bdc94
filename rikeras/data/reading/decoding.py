"""Opens an image file of any format: its header at once, and its pixels when they are asked for."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from rikeras.data.reading import tiffs
from rikeras.data.reading.opened import Opened, upright, upright_shape

# Pillow only recognises these, or runs another program for them, or garbles their deep pixels.
NOT_READ = {"BUFR", "EPS", "FITS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_KNOWN = Image.registered_extensions()
FORMATS = [name for name in Image.ID if name not in NOT_READ]
SUFFIXES = {suffix for suffix, name in _KNOWN.items() if name in (*FORMATS, "MPO")}
GREY_TYPES = {"I": "int32", "F": "float32"} | dict.fromkeys(("I;16", "I;16B", "I;16L"), "uint16")
HEADER_BYTES = 2**20


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in TiffImagePlugin.PREFIXES


@contextlib.contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    frames = None
    if is_tiff(path):
        with tiffs.open_tiff(path) as tiff:
            stacks = tiffs.image_stacks(tiff)
            if tiffs.holds_values(stacks[0].keyframe):
                yield tiffs.open_values(stacks)
                return
            frames = [page.index for stack in stacks for page in stack]
    with Image.open(path, formats=FORMATS) as image:
        if image.format == "JPEG2000":
            yield _open_jpeg2000(image, path)
            return
        if frames:
            image.seek(frames[0])
        elif image.format not in ("MPO", "PSD"):  # Their other frames are previews and layers.
            frames = [*range(getattr(image, "n_frames", 1))]
        yield _open_picture(image, path, frames or [0])


def _open_jpeg2000(image: Any, path: Path) -> Opened:
    """Pillow would cut colour to 8 bits, and take a fourth band for transparency."""
    if not (sizes := re.search(rb"\xff\x4f\xff\x51.{36}(..)(.)", _start_of(path), re.DOTALL)):
        raise ValueError("its header is cut short")
    is_signed, bits = divmod(sizes[2][0], 128)
    dtype = np.dtype(f"{'i' if is_signed else 'u'}{1 if bits < 8 else 2 if bits < 16 else 4}")
    shape = (1, image.height, image.width, 3 if image.mode == "P" else int.from_bytes(sizes[1]))
    return Opened(shape, dtype, lambda: imagecodecs.jpeg2k_decode(path.read_bytes()).reshape(shape))


def _open_picture(image: Any, path: Path, frames: Sequence[int]) -> Opened:
    raw_mode = str(image.tile[0].args) if image.format == "PNG" else ""
    is_deep_colour = ";16" in raw_mode and image.mode not in GREY_TYPES  # Pillow keeps 8 bits.
    # Nor does it scale a grey PNG's transparent value as it does the pixels.
    has_clear_grey = raw_mode.startswith(("L", "I")) and "transparency" in image.info
    if _would_lose_bits(image, path):
        raise ValueError("it has more than 8 bits, which would be lost; save it as PNG or TIFF")
    is_grey = image.mode in ("1", "L", "LA", *GREY_TYPES) or raw_mode.startswith("LA")

    def orientation(picture: Image.Image) -> int | None:
        # Pillow turns a TIFF itself.
        return None if image.format == "TIFF" else picture.getexif().get(ExifTags.Base.Orientation)

    def page(frame: int) -> np.ndarray:
        if len(frames) == 1 and (is_deep_colour or has_clear_grey):
            return _over_white(imagecodecs.png_decode(path.read_bytes()))
        if is_deep_colour:
            raise ValueError("an animated PNG of 16 bits is not supported")
        if len(frames) > 1:
            image.seek(frame)
        return np.atleast_3d(_as_shown(image, is_grey))

    def decode() -> np.ndarray:
        return upright(np.stack([*map(page, frames)]), orientation(image))

    shape: tuple[int, ...] = (len(frames), image.height, image.width, 1 if is_grey else 3)
    # Without EXIF in its header, a PNG would be decoded in search of it.
    shape = upright_shape(shape, orientation(image) if "exif" in image.info else None)
    dtype = "uint16" if is_deep_colour else GREY_TYPES.get(image.mode, "uint8")
    return Opened(shape, np.dtype(dtype), decode)


def _would_lose_bits(image: Any, path: Path) -> bool:
    if image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name != "raw":
        return image.tile[0].args[-1] > 255
    if image.format == "AVIF":  # Its configuration has a bit for "deep".
        settings = re.finditer(rb"av1C\x81.(.)", _start_of(path), re.DOTALL)
        return any(each[1][0] & 0x40 for each in settings)
    return image.format == "SGI" and _start_of(path)[3] > 1


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def _as_shown(image: Image.Image, is_grey: bool) -> np.ndarray:
    if image.mode in GREY_TYPES:
        return np.asarray(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("L" if is_grey else "RGB"))


def _over_white(pixels: np.ndarray) -> np.ndarray:
    if (pixels := np.atleast_3d(pixels)).shape[-1] in (1, 3):
        return pixels
    white = np.iinfo(pixels.dtype).max
    opacity = pixels[..., -1:] / white
    return np.rint(pixels[..., :-1] * opacity + white * (1 - opacity)).astype(pixels.dtype)
