"""What was found in the data, said before any training."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from rikeras.data.feeding.splits import Splits
from rikeras.data.sources.listing import readable

KINDS_NAMED = 6


def describe_data(splits: Splits, warnings: Iterable[str]) -> str:
    loader, form = splits.loader, splits.format
    lines = [f"{'Train':>8}{'Validation':>12}{'Test':>8}  Class"]
    for name, (train, validation, test) in zip(splits.class_names, _counts(splits), strict=True):
        lines.append(f"{train:8,}{validation:12,}{test:8,}  {name}")
    if loader.kinds:
        usual = loader.kinds.most_common(KINDS_NAMED)
        kinds = [f"{count:,} of {_kind(each[:3], each.dtype)}" for each, count in usual]
        rest = loader.kinds.total() - sum(count for _, count in usual)
        lines.append(
            f"Files: {', '.join(kinds)}" + (f" and {rest:,} of other kinds" if rest else "")
        )
    change = "; they are resized, and --image_size sets that" if form.resizes else ""
    lines.append(f"The model sees images of {_kind(form.shape, form.dtype)}{change}.")
    if splits.train.groups is not None:
        groups = ", ".join(f"{len(set(p.groups)):,} {name}" for name, p in splits.parts.items())  # type: ignore[arg-type]
        lines.append(f"Each group stays in one part: {groups}.")
    return "\n".join([*lines, *left_out_lines(loader.left_out), *warnings])


def left_out_lines(left_out: Mapping[str, str]) -> list[str]:
    return [f"Left out: {readable(name)} {reason}." for name, reason in left_out.items()]


def data_warnings(splits: Splits, checksums: Mapping[str, list[str]]) -> list[str]:
    """Reasons not to take the test figures at face value."""
    warnings = []
    if untested := np.array(splits.class_names)[_counts(splits)[:, 2] == 0].tolist():
        warnings.append(f"These classes have no test image: {', '.join(untested)}.")
    tested = Counter(checksums.get("test", ()))
    if copies := sum(tested[each] for each in set(checksums.get("train", ()))):
        warnings.append(
            f"Of the test files, {copies:,} are copies of training files, which flatters the score."
        )
    return warnings


def _counts(splits: Splits) -> np.ndarray:
    """(classes, parts)."""
    classes = len(splits.class_names)
    return np.stack([np.bincount(p.labels, minlength=classes) for p in splits.parts.values()], 1)


def _kind(shape: Iterable[object], dtype: str) -> str:
    return f"{'×'.join(map(str, shape))} {dtype}"
