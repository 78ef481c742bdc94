"""How a set of masks encodes its classes, and the decoding of their pixels."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from rikeras.base.types import Array
from rikeras.io.images import Unreadable
from rikeras.io.masks.bands import (
    choose_band,
    count_bands,
    read_patterns,
)
from rikeras.io.masks.codes import (
    NEAR,
    UNLABELLED,
    VOID,
    has_colours,
    measure_gaps,
    name_code,
    read_keys,
    to_codes,
)
from rikeras.io.masks.summary import MaskSummary
from rikeras.io.names import join_names
from rikeras.io.windows import ALL, WindowedImage

UNKNOWN = -2
BACKGROUND = "background"


@dataclasses.dataclass(frozen=True)
class Coding:
    """How masks write their classes. A colour is the number 0xRRGGBB.

    Attributes:
        kind: "values", "indices" into a palette, "colours", "bands" with one for each class, or
            "objects" with a number or a colour each.
        codes, colours: For each class, what stands for it in a map, and how it is shown.
        ignored: The codes that mean not labelled.
        is_soft: Whether other codes are blends, which go to the nearest class.
        bands: For each class, its band from 1 up, or 0 for the pixels that no band marks.
        priority: Every band. Where several are on, the first of these wins.
        objects_as: How objects are stored: as "indices" or plain numbers, "colours" or "bands".
        background, ignored_colours: The colours that are no object, if objects have colours.
        labels: Each class's name, if the user gave names, as shapes have.
    """

    kind: str
    codes: Sequence[int]
    colours: Sequence[int]
    ignored: Sequence[int] = ()
    is_soft: bool = False
    bands: Sequence[int] = ()
    priority: Sequence[int] = ()
    objects_as: str = "indices"
    background: int = 0
    ignored_colours: Sequence[int] = ()
    labels: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        if self.labels:
            return [*self.labels]
        if self.kind == "objects":
            return [BACKGROUND, "object"]
        if self.kind == "bands":
            return [f"band_{band}" if band else BACKGROUND for band in self.bands]
        return [name_code(code, self.kind) for code in self.codes]

    def find_codes(self, summary: MaskSummary) -> set[int]:
        """Returns the codes of the classes that a mask holds."""
        if self._reads_bands:
            codes = self._classify_patterns([*summary.bands.pixels] if summary.bands else [])
        elif self.kind == "objects":
            codes = self._classify_objects(summary.keys, summary)
        else:
            codes = to_codes(summary.keys, summary.palette, summary.is_colour, self.kind)
        return {*codes.tolist()} & {*self.codes}

    def read_classes(self, mask: WindowedImage, rows: slice = ALL, columns: slice = ALL) -> Array:
        """Reads each pixel's class, or UNLABELLED."""
        if self.kind == "bands" and (count := count_bands(mask)) != len(self.priority):
            raise Unreadable(
                mask.path, f"has {count} of the training masks' {len(self.priority)} bands"
            )
        keys = (read_patterns if self._reads_bands else read_keys)(mask, rows, columns)
        distinct = np.unique(keys)  # A search among so few is quicker than `return_inverse`.
        if self._reads_bands:
            classes = self._classify_patterns(distinct.tolist())
        elif self.kind == "objects":
            classes = self._classify_objects(distinct, mask)
        else:
            classes = self._classify_keys(distinct, mask)
        return classes.astype(np.int8)[np.searchsorted(distinct, keys)]

    @property
    def _reads_bands(self) -> bool:
        return "bands" in (self.kind, self.objects_as)

    def _classify_patterns(self, patterns: Sequence[int]) -> Array:
        if self.kind == "objects":
            return np.sign(patterns)
        numbers = {band: number for number, band in enumerate(self.bands)}
        bands = (choose_band(x, self.priority) if x >= 0 else UNLABELLED for x in patterns)
        return np.array([numbers.get(band, UNLABELLED) for band in bands])

    def _classify_objects(self, keys: Array, mask: WindowedImage | MaskSummary) -> Array:
        is_colour = mask.is_colour if isinstance(mask, MaskSummary) else has_colours(mask)
        codes = to_codes(keys, mask.palette, is_colour, self.objects_as)
        is_void = np.isin(codes, [*self.ignored, *self.ignored_colours, UNLABELLED])
        if mask.marker not in (None, *self.codes) and not is_colour:
            is_void |= keys == mask.marker
        return np.where(is_void, UNLABELLED, codes != self.background)

    def _classify_keys(self, keys: Array, mask: WindowedImage) -> Array:
        is_colour = has_colours(mask)
        codes = to_codes(keys, mask.palette, is_colour, self.kind)
        numbers: dict[float, int] = {code: number for number, code in enumerate(self.codes)}
        if self.kind == "indices" and (is_colour or mask.palette is not None):
            # Another file may have the same colours in another order, or with no palette.
            by_colour = dict(zip(self.colours, self.codes, strict=True))
            colours = to_codes(keys, mask.palette, is_colour, "colours").tolist()
            if is_colour or len(set(colours)) == len(colours):
                codes = np.array([*map(by_colour.get, colours, codes)])
        elif self.kind == "values" and [*self.codes] == [0, VOID]:
            numbers[1] = 0 if self.is_soft else 1  # Programs write the object as either.
        numbers |= dict.fromkeys([*self.ignored, UNLABELLED], UNLABELLED)
        if mask.marker is not None and not is_colour and mask.marker not in self.codes:
            numbers[mask.marker] = UNLABELLED
        classes = np.array([numbers.get(code, UNKNOWN) for code in codes.tolist()])
        if (unknown := classes == UNKNOWN).any():
            if not (self.is_soft or mask.is_lossy):
                names = join_names(name_code(code, self.kind) for code in codes[unknown])
                raise Unreadable(mask.path, f"holds {names}, and no training mask does")
            drawn = [*self.codes, *self.ignored]
            gaps = measure_gaps(codes[unknown], drawn, self.kind)
            nearest = np.array([numbers[code] for code in drawn])[gaps.argmin(axis=1)]
            # Among several classes, a blend of two may look like a third.
            classes[unknown] = np.where(
                (gaps.min(axis=1) > NEAR) & (len(drawn) > 2), UNLABELLED, nearest
            )
        return classes
