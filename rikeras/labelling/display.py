"""Shows an image of any size, depth and bands, whole or by tiles."""

import io
import math
import threading
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from rikeras.base.arguments import InputError
from rikeras.base.types import Array
from rikeras.io.band_files import RGB
from rikeras.io.display import DISPLAY_QUANTILES
from rikeras.io.images import Reader, convert_decoder_errors
from rikeras.io.sampling import is_huge, read_sample_windows
from rikeras.io.windows import STRIP_PIXELS, WindowedImage

TILE = 256
OVERVIEW_SIDE, MAX_PIXELS_SAMPLED = 2048, 100_000
MAX_STEP_READ = 8  # A tile that is coarser is cut from the overview.


class Viewer:
    """A tile with step s shows every s-th pixel. All tiles share one stretch."""

    def __init__(self, path: Path, reader: Reader) -> None:
        self.image, self._lock = WindowedImage(path, reader), threading.RLock()
        self._reader, (self.height, self.width, self.bands) = reader, self.image.shape

    def read(self, rows: slice, columns: slice) -> np.ma.MaskedArray:
        with self._lock:  # A raster's file serves one thread at a time.
            return self.image.read(rows, columns)

    def find_window(self, step: int, x: int, y: int) -> tuple[slice, slice]:
        side = TILE * step
        if not (0 <= x * side < self.width and 0 <= y * side < self.height):
            raise InputError("The image has no such tile.")
        return (
            slice(y * side, min(self.height, (y + 1) * side)),
            slice(x * side, min(self.width, (x + 1) * side)),
        )

    def draw_tile(self, step: int, x: int, y: int) -> bytes:
        rows, columns = self.find_window(step, x, y)
        if step <= MAX_STEP_READ:
            return encode_png(Image.fromarray(self._stretch(self.read(rows, columns))).reduce(step))
        zoom = np.divide(self._overview.size, (self.width, self.height))
        box = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
        sides = np.ceil((box[1] - box[0]) / step).astype(int).tolist()
        left, top, right, bottom = np.minimum(box * zoom, self._overview.size).ravel()
        return encode_png(self._overview.resize(sides, box=(left, top, right, bottom)))

    def draw_whole(self, side: int) -> bytes:
        picture = self._overview.copy()
        picture.thumbnail((side, side))
        return encode_png(picture)

    @cached_property
    def sample(self) -> Array:
        """(pixels, bands) with data, from all over the image."""
        with self._lock:
            windows = read_sample_windows(self.image) if is_huge(self.image) else [self._small]
            rows = [np.ma.compress_rows(x.reshape(-1, self.bands)) for x in windows]
        pixels = np.vstack([np.zeros((0, self.bands)), *(x for x in rows if len(x))])
        return pixels[:: len(pixels) // MAX_PIXELS_SAMPLED + 1]

    @cached_property
    def _small(self) -> np.ma.MaskedArray:
        """Reads the whole image at about OVERVIEW_SIDE, without holding it."""
        step = math.ceil(max(self.height, self.width) / OVERVIEW_SIDE)
        with self._lock, convert_decoder_errors(self.image.path):
            if (
                self.image.slide
                and (pages := self.image.slide.read_overview(OVERVIEW_SIDE)) is not None
            ):
                return np.ma.masked_array(self._reader.merge_pages(pages))
            height = step * max(1, STRIP_PIXELS // self.width // step)
            strips = (
                self.read(slice(y, y + height), slice(None)) for y in range(0, self.height, height)
            )
            return np.ma.concatenate([strip[::step, ::step].copy() for strip in strips])

    @cached_property
    def _overview(self) -> Image.Image:
        return Image.fromarray(self._stretch(self._small))

    @cached_property
    def _shown_bands(self) -> list[int]:
        """One band is grey, and two are green and magenta. Of more, any named colours are shown."""
        if self.bands <= 3:
            return [[0, 0, 0], [1, 0, 1], [0, 1, 2]][self.bands - 1]
        names = [(x or "").lower() for x in self.image.read_metadata().band_names or ()]
        return [*map(names.index, RGB)] if {*RGB} <= {*names} else [0, 1, 2]

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        if (self.image.dtype == np.uint8 and self.bands <= 4) or not len(self.sample):
            return np.zeros(3), np.full(3, 255)
        low, high = np.quantile(self.sample[:, self._shown_bands], DISPLAY_QUANTILES, axis=0)
        return low, np.where(high > low, high, low + 1)

    def _stretch(self, pixels: np.ma.MaskedArray) -> Array:
        low, high = (np.float32(x) for x in self._limits)
        shown = pixels[..., self._shown_bands]
        # A slide's glass is masked too, and keeps its colour.
        values = (
            np.ma.getdata(shown) if self.image.glass else np.ma.filled(shown.astype("f4"), -np.inf)
        )
        return np.rint(np.clip((values - low) / (high - low), 0, 1) * 255).astype(np.uint8)


def encode_png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "png", compress_level=1)
    return file.getvalue()
