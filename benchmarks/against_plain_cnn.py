"""The default model against a plain CNN with rotation augmentation, five minutes each."""

import keras
from common import (
    Job,
    accuracy_at,
    accuracy_at_random_eighths,
    parse_arguments,
    train_for_equal_time,
)
from keras import layers
from timing import print_row

from rikeras import ResidualBlock
from rikeras.data.feeding.scaling import with_scaling
from rikeras.evaluation.invariance import check_invariance
from rikeras.layers.residual import stock_batch_norm

ROWS = ("invariant", "plain")


def conv(x, filters, size):
    return layers.Conv2D(filters, size, padding="same", use_bias=False)(x)


def plain_twin(model):
    """The same network from stock layers: a free channel for each orientation of each filter."""
    convs = [layer.conv1 for layer in model.layers if isinstance(layer, ResidualBlock)]
    widths, size = [each.orientations * each.filters for each in convs], convs[0].kernel_size
    images = keras.Input(model.input_shape[1:], name="images")
    x = layers.AveragePooling2D(2)(layers.ReLU()(conv(images, widths[0], 5)))
    x = stock_batch_norm()(x)
    for stage, width in enumerate(widths):
        if stage:
            x = layers.AveragePooling2D(2, padding="same")(x)
        y = layers.ReLU()(stock_batch_norm()(conv(x, width, size)))
        y = stock_batch_norm()(conv(y, width, size))
        x = layers.ReLU()(y + (x if x.shape[-1] == width else conv(x, width, 1)))
    x = conv(layers.GlobalAveragePooling2D(keepdims=True)(x), 4 * widths[-1], 1)
    x = layers.Dropout(0.1)(layers.Flatten()(layers.ReLU()(stock_batch_norm()(x))))
    return keras.Model(images, layers.Dense(model.output_shape[-1], activation="softmax")(x))


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, ROWS, "any source of `rikeras train`")
    jobs = {row: Job(arguments, "--schedule=constant") for row in arguments.rows}
    if job := jobs.get("plain"):
        job.use(plain_twin(job.model), steps_per_epoch=1)
        job.on_pixels = with_scaling(job.model, job.scaling)
    seen = train_for_equal_time(jobs, seconds=300, steps_a_turn=20)
    print_row("Model", "Weights", "Images seen", "Upright", "Turned", "Quarter turns")
    for row, job in jobs.items():
        model, test = job.on_pixels, job.splits.test
        print_row(
            row,
            f"{model.count_params():,}",
            f"{seen[row]:,}",
            f"{accuracy_at(model, test, 0):.1%}",
            f"{accuracy_at_random_eighths(model, test):.1%}",
            f"{check_invariance(model, test.sample(32).images).max_error:.0e}",
        )
