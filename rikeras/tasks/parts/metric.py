"""A task's headline score, and how it is worded."""

import abc
import itertools
from collections.abc import Mapping

from rikeras.base.types import Array, Json
from rikeras.data.split import Split
from rikeras.tasks.parts.scores import Scores


class Metric:
    """Words a task's scores. `name` is the headline score's, in metrics.json and in the logs."""

    name = "error"
    higher_is_better = False
    min_images_an_angle = 1  # With fewer, chance would pick the worst angle.

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    def round(self, number: float) -> float:
        """Rounds a score, or a number in the predictions' CSV, to the digits that mean anything."""
        return round(number, 6)

    def format(self, score: float) -> str:
        return f"{score:.4g}"

    def format_interval(self, score: float, count: float) -> str:
        """Words the 95% interval of a score from `count` independent images, if it is known."""
        return ""

    def format_with_interval(self, score: float, count: float) -> str:
        interval = self.format_interval(score, count)
        return f"{self.format(score)} ({interval})" if interval else self.format(score)

    def shows_worst_angle(self, worst: float, any_angle: float, image_count: float) -> bool:
        is_worse = worst < any_angle if self.higher_is_better else worst > any_angle
        return is_worse and image_count >= self.min_images_an_angle

    def format_headline(self, scores: Scores) -> str:
        counts, scored = scores.independent or scores.scored, scores.scored
        parts = [f"{self.format_with_interval(scores.any_angle, counts.any_angle)} at any angle"]
        if self.shows_worst_angle(scores.worst, scores.any_angle, scored.worst_angle):
            where = f"{scores.worst_angle:g}°"
            if scored.worst_angle < scored.upright:
                where += f", estimated from {scored.worst_angle:,} images"
            worst = self.format_with_interval(scores.worst, counts.worst_angle)
            parts.append(f"{worst} at the worst ({where})")
        parts.append(f"{self.format_with_interval(scores.upright, counts.upright)} upright")
        return f"{self.title}: {', '.join(parts)}"

    def group_angles(self, by_angle: Mapping[str, float], worst_angle: float) -> list[list[str]]:
        """Returns the rows of the report's table, each of neighbouring angles that score alike."""
        shown = [x for x in by_angle if float(x) < 90]
        if any(by_angle[x] != by_angle.get(f"{float(x) % 90:g}") for x in by_angle):
            shown += [x for x in by_angle if float(x) in {90, 180, 270, max(90, worst_angle)}]
        return [[*own] for _, own in itertools.groupby(shown, lambda x: self.format(by_angle[x]))]

    def describe_result(self, scores: Scores) -> str:
        """Completes "It was tested on 100 images, with ..."."""
        interval = self.format_interval(
            scores.upright, (scores.independent or scores.scored).upright
        )
        upright = self.format(scores.upright) + (f" (95% interval, {interval})" if interval else "")
        return f"{self.title} {upright} unrotated and {self.format(scores.any_angle)} when rotated"

    def tabulate(self, scores: Scores) -> list[str]:
        """Returns the lines that `rikeras evaluate` prints below the headline."""
        rows = (f"{angle:>7g}  {self.format(score)}" for angle, score in scores.by_angle.items())
        return [f"\n  Angle  {self.title}", *rows]

    def warn(self, scores: Scores) -> list[str]:
        """Returns the reasons, in its scores, to distrust a model."""
        return []


class ImageMetric(Metric, abc.ABC):
    """A score that is computed from one row of outputs for each image.

    `output_scale` is the size of those outputs, against which a change under rotation is judged.
    """

    output_scale: float | Array = 1.0
    min_images_an_angle = 50

    @abc.abstractmethod
    def measure(self, targets: Array, outputs: Array, weights: Array | None = None) -> float:
        """Returns the headline score."""

    def score_image(self, target: Array, output: Array) -> tuple[str, float]:
        """Returns one image's own score, with its name in predictions.csv."""
        return self.name.removeprefix("mean_"), self.measure(target[None], output[None])

    def measure_details(self, targets: Array, outputs: Array) -> dict[str, Json]:
        """Returns more entries for metrics.json, from the upright images."""
        return {}

    def count_independent(self, split: Split, outputs: Array) -> float:
        """Returns what these images are worth in the score's interval."""
        return len(split)


def format_percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def format_decimal(score: float | None) -> str:
    return "-" if score is None else f"{score:.3f}"
