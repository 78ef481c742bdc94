"""What was found in the data, said before any training."""

from collections import Counter
from collections.abc import Iterable

from rikeras.data.sources.names import left_out_lines
from rikeras.tasks.dataset import Dataset

KINDS_NAMED = 6


def describe_data(splits: Dataset, warnings: Iterable[str]) -> str:
    loader, form = splits.loader, splits.format
    lines = splits.task.describe(splits.parts)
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


def data_warnings(splits: Dataset) -> list[str]:
    """Reasons not to take the test figures at face value."""
    warnings = splits.task.warnings(splits.parts)
    tested = Counter(map(splits.checksums.get, splits.test.files))
    if copies := sum(tested[each] for each in set(map(splits.checksums.get, splits.train.files))):
        warnings.append(
            f"Of the test files, {copies:,} are copies of training files, which flatters the score."
        )
    return warnings


def _kind(shape: Iterable[object], dtype: str) -> str:
    return f"{'×'.join(map(str, shape))} {dtype}"
