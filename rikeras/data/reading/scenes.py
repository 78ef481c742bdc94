"""Reads any window of an image. An ordinary TIFF is never decoded whole, so it may be huge."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from tifffile import COMPRESSION, PHOTOMETRIC

from rikeras.data.reading import tiffs
from rikeras.data.reading.decoding import FORMATS, is_tiff
from rikeras.data.reading.formats import ImageFormat
from rikeras.data.reading.images import Header, Reader, Unreadable
from rikeras.data.reading.no_data import is_marked, is_unusable
from rikeras.data.reading.opened import upright
from rikeras.data.reading.remarks import heeding_remarks

MAX_SCENE_PIXELS = 10**10
BAND_PIXELS = 2**22
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
EVERY = slice(None)


class Scene:
    """
    Attributes:
        shape: (height, width, bands), as a viewer shows them.
        marker: The value that the file declares for no data.
        palette: For a mask that has one, (entries, 3). Its pixels are then indices.
        geo_tags: A GeoTIFF's place on Earth: each tag's number, with its type and its values.
    """

    def __init__(self, path: Path, reader: Reader, is_mask: bool = False) -> None:
        self.path, self._reader, self._is_windowed = path, reader, False
        self.palette: np.ndarray | None = None
        self.marker: float | None = None
        self.geo_tags: dict[int, tuple[int, Any]] = {}
        self.is_tiff, self.is_lossy = (
            path.is_file() and os.access(path, os.R_OK) and is_tiff(path),
            False,
        )
        self._has_mask = self._has_alpha = self._is_layer = False
        self._band: tuple[Any, Any] = (None, None)
        if self.is_tiff:
            with self._page() as page:
                self._describe(page, is_mask)
        if not self._is_windowed:
            with reader.open(path) as image:
                self.marker, self.dtype = image.marker, image.dtype
            self.shape: tuple[int, ...] = reader.header(path)[:3]
        if is_mask and not self.is_tiff:
            with Image.open(path, formats=FORMATS) as picture:
                self.is_lossy = picture.format in ("JPEG", "MPO", "WEBP", "AVIF")
                self._is_layer = picture.mode in ("RGBA", "LA") and self.dtype == np.uint8
                if picture.mode == "P" and not getattr(picture, "is_animated", False):
                    self.palette = np.resize(picture.getpalette() or [0], (256, 3))

    @property
    def header(self) -> Header:
        height, width, bands = self.shape
        return Header(height, width, bands, self.dtype.name, self.marker is not None)

    def bands(self) -> list[slice]:
        """The rows, a few million pixels at a time."""
        step = max(1, BAND_PIXELS // self.shape[1])
        return [slice(top, min(self.shape[0], top + step)) for top in range(0, self.shape[0], step)]

    def read(self, rows: slice = EVERY, columns: slice = EVERY) -> np.ma.MaskedArray:
        """The stored values, masked where they hold no data."""
        if self._is_windowed:
            pixels, missing = self._window(rows, columns)
        else:
            pixels, missing = self._whole[rows, columns], False
        if self.marker is not None:
            missing = missing | is_marked(pixels, self.marker)
        elif pixels.dtype.kind == "f":
            missing = missing | is_unusable(pixels)
        # A band that is tagged as alpha may be infrared, but then it has many values.
        if (
            self._has_alpha
            and np.isin(pixels[..., -1], (0, opaque := np.iinfo(self.dtype).max)).all()
        ):
            missing = missing | (pixels[..., -1:] == 0)
            pixels = np.dstack([pixels[..., :-1], np.full_like(pixels[..., -1], opaque)])
        return np.ma.masked_array(pixels, np.broadcast_to(missing, pixels.shape))

    def missing(self, rows: slice = EVERY, columns: slice = EVERY) -> Any:
        may_lack = self.is_tiff and (
            self.marker is not None or self.dtype.kind == "f" or self._has_mask or self._has_alpha
        )
        return np.ma.getmaskarray(self.read(rows, columns)).any(axis=2) if may_lack else np.False_

    def pixels(self, form: ImageFormat, fill: Any, rows: slice, columns: slice) -> np.ndarray:
        """At a model's depth and bands. A pixel that lacks any band takes `fill`."""
        window = self.read(rows, columns)
        stored = window.data if self.dtype.kind == "u" and not self.marker else window.filled(0)
        pixels = form.at_own_size(stored, self.path)
        if np.ma.is_masked(window):
            return np.where(
                np.ma.getmaskarray(window).any(axis=2, keepdims=True), np.float32(fill), pixels
            )
        return pixels

    @cached_property
    def _whole(self) -> np.ndarray:
        with self._reader.open(self.path, aloud=True) as image:
            if self.palette is None and not self._is_layer:
                return self._reader.merged(image.decode().astype(image.dtype.name, copy=False))
            with Image.open(self.path, formats=FORMATS) as picture:
                pixels = np.atleast_3d(np.asarray(picture))
                if self._is_layer:  # Whatever was drawn on it, the clear part is black.
                    colours, is_drawn = pixels[..., :-1], pixels[..., -1:] > 127
                    is_black = not (is_drawn.all() or (colours * is_drawn).any())
                    pixels = (colours | np.uint8(255 * is_black)) * is_drawn
                return upright(pixels[None], picture.getexif().get(ExifTags.Base.Orientation))[0]

    @contextlib.contextmanager
    def _page(self) -> Iterator[Any]:
        """None if the file holds several."""
        try:
            with heeding_remarks(self.path, False), tiffs.open_tiff(self.path) as tiff:
                stack, *others = tiffs.image_stacks(tiff)
                yield (
                    None
                    if others or len(stack) > 1 or stack.size > stack.keyframe.size
                    else stack.keyframe
                )
        except Unreadable:
            raise
        except Exception as error:  # The decoders' errors for damaged files share no base class.
            raise Unreadable(self.path, f"cannot be decoded ({error})") from error

    def _describe(self, page: Any, is_mask: bool) -> None:
        self._has_mask = bool(page and tiffs.mask_page(page))
        if not page or page.tags.valueof("Orientation", 1) != 1:
            return
        self.geo_tags = {t.code: (int(t.dtype), t.value) for t in page.tags if t.code in GEO_TAGS}
        self.is_lossy = page.compression == COMPRESSION.JPEG
        kinds = {PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB}
        kinds |= (
            {PHOTOMETRIC.YCBCR} if self.is_lossy else {PHOTOMETRIC.PALETTE} if is_mask else set()
        )
        if page.photometric not in kinds or page.bitspersample < 8 or page.imagedepth > 1:
            return
        self.shape = (page.imagelength, page.imagewidth, page.samplesperpixel)
        self._is_windowed, self.dtype = True, np.dtype(page.dtype.name)
        self.marker = tiffs.declared_marker(page)
        self._has_alpha = self.dtype.kind == "u" and any(page.extrasamples[-1:])
        if page.photometric == PHOTOMETRIC.PALETTE and page.bitspersample == 8:
            self.palette = page.colormap.T // (256 if page.colormap.max() > 255 else 1)
        if math.prod(self.shape[:2]) > MAX_SCENE_PIXELS:
            raise Unreadable(self.path, f"has more than {MAX_SCENE_PIXELS:,} pixels; cut it up")
        if not page.is_memmappable and math.prod(_piece(page)) > self._reader.max_pixels:
            raise Unreadable(
                self.path,
                "is compressed in too large a piece; save it in tiles, or raise --max_pixels",
            )

    def _window(self, rows: slice, columns: slice) -> tuple[np.ndarray, Any]:
        if self._band[0] == rows:
            return tuple(each[:, columns] for each in self._band[1])
        with self._page() as page:
            # Strips span the width, so the windows beside this one would decode them again.
            size = len(range(self.shape[0])[rows]) * self.shape[1]
            is_kept = not (page.is_tiled or page.is_memmappable) and size <= self._reader.max_pixels
            wanted = rows, EVERY if is_kept else columns
            pixels = _decoded(page, *wanted, self.marker or 0)
            mask = tiffs.mask_page(page)
            missing = (
                _decoded(mask, *wanted, 0) == 0 if mask else np.zeros((*pixels.shape[:2], 1), bool)
            )
        if is_kept:
            self._band = rows, (pixels, missing)
            return self._window(rows, columns)
        return pixels, missing


def _piece(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth


def _decoded(page: Any, rows: slice, columns: slice, absent: float) -> np.ndarray:
    """(rows, columns, bands), from only the strips or tiles that hold them."""
    planes, _, height, width, samples = page.shaped
    down, across = range(height)[rows], range(width)[columns]
    handle = page.parent.filehandle
    if page.is_memmappable:
        dtype = page.dtype.newbyteorder(page.parent.byteorder)
        stored = np.memmap(handle.path, dtype, "r", page.dataoffsets[0], page.shaped)[:, 0]
        window = stored[:, rows, columns].astype(page.dtype.name, subok=False)
    else:
        window = np.full((planes, len(down), len(across), samples), absent, page.dtype)
        tall, wide = _piece(page)
        grid = planes, -(-height // tall), -(-width // wide)
        reached = (range(x.start // n, -(-x.stop // n)) for x, n in ((down, tall), (across, wide)))
        for plane, row, column in itertools.product(range(planes), *reached):
            index = int(np.ravel_multi_index((plane, row, column), grid))
            if page.databytecounts[index]:  # A sparse file leaves out its empty tiles.
                handle.seek(page.dataoffsets[index])
                data = handle.read(page.databytecounts[index])
                piece = page.decode(data, index, jpegtables=page.jpegtables)[0][0]
                top, left = row * tall - down.start, column * wide - across.start
                piece = piece[max(0, -top) : len(down) - top, max(0, -left) : len(across) - left]
                window[plane, max(0, top) :, max(0, left) :][: len(piece), : piece.shape[1]] = piece
    return window.transpose(1, 2, 0, 3).reshape(len(down), len(across), -1)
