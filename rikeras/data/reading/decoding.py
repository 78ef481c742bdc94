"""Opens an image file of any format: its header at once, and its pixels when they are asked for."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageSequence, TiffImagePlugin

GREY_TYPES = {"I": "int32", "I;16": "uint16", "I;16B": "uint16", "F": "float32"}
PLAIN_TIFFS = {tifffile.PHOTOMETRIC[name] for name in ("MINISBLACK", "MINISWHITE", "RGB")}
# EXIF orientation -> whether to mirror, and the quarter turns that follow.
ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
MAX_BANDS_LAST = 16
DEEP_WHITE = 65535
NO_DATA_BELOW = -999  # GDAL's marker is taken for "no data" only where it cannot be a measurement.


class Opened(NamedTuple):
    """`shape` is (pages, height, width, channels), as a viewer shows them, and `decode`'s too."""

    shape: tuple[int, ...]
    dtype: np.dtype
    decode: Callable[[], np.ndarray]


@contextlib.contextmanager
def open_image(path: Path) -> Iterator[Opened]:
    with path.open("rb") as file:
        is_tiff = file.read(4) in TiffImagePlugin.PREFIXES
    if is_tiff:
        with tifffile.TiffFile(path) as tiff:
            _require_every_page(tiff)
            if _holds_plain_bands(tiff.pages.first) or _is_deep_cmyk(tiff.pages.first):
                yield _open_bands(tiff)
                return
    with Image.open(path) as image:
        yield _open_picture(image, path)


def _require_every_page(tiff: tifffile.TiffFile) -> None:
    """tifffile only logs a cut, and gives the pages before it."""
    size, link = tiff.tiff.offsetsize, tiff.pages.next_page_offset
    tiff.filehandle.seek(link or 0)
    is_cut = tiff.filehandle.read(size) != bytes(size)  # The last page links to no other.
    if is_cut or (tiff.imagej_metadata or {}).get("images", 1) > sum(
        each.size // each.keyframe.size for each in tiff.series
    ):
        raise ValueError("it is cut short, and some of its pages are missing")


def _is_deep_cmyk(page: Any) -> bool:
    is_cmyk = page.photometric == tifffile.PHOTOMETRIC.SEPARATED and page.samplesperpixel == 4
    return is_cmyk and page.dtype == np.uint16


def _holds_plain_bands(page: Any) -> bool:
    """Pillow has the rest: palettes, CMYK and other ways to write a colour."""
    return bool(page.extrasamples) or (page.photometric in PLAIN_TIFFS and page.bitspersample >= 8)


def _open_bands(tiff: tifffile.TiffFile) -> Opened:
    full = [s for s in tiff.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
    first, *_ = stacks = full or tiff.series[:1]
    is_cmyk = _is_deep_cmyk(first.keyframe)
    layouts = [_layout(stack) for stack in stacks]
    orientation = first.keyframe.tags.valueof("Orientation")

    def decode() -> np.ndarray:
        pages = np.concatenate(
            [
                stack.asarray(maxworkers=1).transpose(order).reshape(shape)
                for stack, (order, shape) in zip(stacks, layouts, strict=True)
            ]
        )
        if first.keyframe.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            pages = (
                2**first.keyframe.bitspersample - 1 - pages if pages.dtype.kind == "u" else pages
            )
        if is_cmyk:
            light = 1 - pages / DEEP_WHITE
            pages = np.rint(light[..., :3] * light[..., 3:] * DEEP_WHITE).astype(np.uint16)
        if pages.dtype.kind == "f" and first.keyframe.nodata <= NO_DATA_BELOW:
            pages[pages == first.keyframe.nodata] = np.nan
        return _upright(pages, orientation)

    height, width, bands = layouts[0][1][1:]
    shape = (sum(shape[0] for _, shape in layouts), height, width, bands - is_cmyk)
    return Opened(_upright_shape(shape, orientation), first.dtype, decode)


def _layout(stack: tifffile.TiffPageSeries) -> tuple[list[int], tuple[int, ...]]:
    """The order of axes, and the shape, that give (pages, height, width, bands)."""
    axes, shape = stack.axes, stack.shape
    # Given (height, width, bands) and no hint, tifffile writes each row as a page.
    if axes == "QYX" and shape[2] < min(*shape[:2], MAX_BANDS_LAST + 1):
        axes = "YXS"
    roles = [{"Y": 1, "X": 2, "C": 3, "S": 3}.get(axis, 0) for axis in axes]
    sizes = (
        math.prod(n for n, r in zip(shape, roles, strict=True) if r == role) for role in range(4)
    )
    return np.argsort(roles, kind="stable").tolist(), tuple(sizes)


def _open_picture(image: Any, path: Path) -> Opened:
    raw_mode = str(image.tile[0].args) if image.format == "PNG" else ""
    is_deep_colour = ";16" in raw_mode and image.mode not in GREY_TYPES  # Pillow keeps 8 bits.
    is_scaled_ppm = image.format == "PPM" and image.tile[0].codec_name != "raw"
    if is_scaled_ppm and image.mode == "RGB" and image.tile[0].args[-1] > 255:
        raise ValueError("a PPM of more than 8 bits would lose them; save it as PNG or TIFF")
    is_grey = image.mode in ("1", "L", "LA", *GREY_TYPES) or raw_mode.startswith("LA")
    pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # MPO adds only previews.

    def orientation(picture: Image.Image) -> int | None:
        # Pillow turns a TIFF itself.
        return None if image.format == "TIFF" else picture.getexif().get(ExifTags.Base.Orientation)

    def decode() -> np.ndarray:
        if is_deep_colour:
            if pages > 1:
                raise ValueError("an animated PNG of 16 bits is not supported")
            pixels = [_over_white(imagecodecs.png_decode(path.read_bytes()))]
        else:
            frames = ImageSequence.Iterator(image) if pages > 1 else [image]
            pixels = [np.atleast_3d(_as_shown(frame, is_grey)) for frame in frames]
        return _upright(np.stack(pixels), orientation(image))

    shape: tuple[int, ...] = (pages, image.height, image.width, 1 if is_grey else 3)
    # Without EXIF in its header, a PNG would be decoded in search of it.
    shape = _upright_shape(shape, orientation(image) if "exif" in image.info else None)
    dtype = "uint16" if is_deep_colour else GREY_TYPES.get(image.mode, "uint8")
    return Opened(shape, np.dtype(dtype), decode)


def _as_shown(image: Image.Image, is_grey: bool) -> np.ndarray:
    if image.mode in GREY_TYPES or image.mode == "L":
        return np.asarray(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("L" if is_grey else "RGB"))


def _over_white(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[-1] == 3:
        return pixels
    white = np.iinfo(pixels.dtype).max
    opacity = pixels[..., -1:] / white
    return np.rint(pixels[..., :-1] * opacity + white * (1 - opacity)).astype(pixels.dtype)


def _upright(pages: np.ndarray, orientation: Any) -> np.ndarray:
    mirror, turns = ORIENTATIONS.get(orientation, (0, 0))
    return np.rot90(pages[:, :, ::-1] if mirror else pages, turns, axes=(1, 2))


def _upright_shape(shape: tuple[int, ...], orientation: Any) -> tuple[int, ...]:
    return _upright(np.broadcast_to(False, shape), orientation).shape
