"""Why Procedure II fails when both phases learn at one rate: 27,000 digits, on validation."""

import itertools

import keras
import numpy as np
from common import Job, parse_arguments, print_row


def cap_layers_up_to_fc2(model):
    """Keeps each unit's weights from outgrowing He initialisation, and so FC2 from swelling."""
    for name in ("conv1", "conv2", "fc2"):
        kernel = model.get_layer(name).kernel
        kernel.constraint = keras.constraints.MaxNorm(2**0.5, axis=list(range(kernel.ndim - 1)))


def share_one_optimizer(model):
    """Both phases' gradients are then divided by the same running size."""
    model.optimizer.build(model.trainable_weights)
    object.__setattr__(model, "phase2_optimizer", model.optimizer)


# Phase 2's learning rate, and a change to the model.
ROWS = {
    "same_rate": (1e-3, None),
    "same_rate_capped": (1e-3, cap_layers_up_to_fc2),
    "same_rate_one_optimizer": (1e-3, share_one_optimizer),
    "tenth_of_rate": (1e-4, None),
}

if __name__ == "__main__":
    arguments = parse_arguments(__doc__, ROWS)
    print_row("Objective", "Row", "Turned", "Upright", "FC2's RMS", "Phase 2 loss")
    for objective, row in itertools.product(("none", "aligned"), arguments.rows):
        rate, change = ROWS[row]
        job = Job(
            arguments,
            *["--model=rif", "--merge_6_9", "--rif_procedure=II", f"--rif_objective={objective}"],
            *["--epochs=1", "--steps_per_epoch=270", "--batch_size=100", "--schedule=constant"],
            *["--learning_rate=0.001", f"--rif_phase2_learning_rate={rate}"],
        )
        if change:
            change(job.model)
        (epoch,) = job.fit()
        fc2 = keras.Model(job.model.input, job.model.get_layer("fc2").output)
        features = fc2(job.scaling(job.splits.validation.images[:500]))
        print_row(
            objective,
            row,
            f"{epoch['val_accuracy_rotated']:.1%}",
            f"{epoch['val_accuracy']:.1%}",
            f"{np.sqrt(np.mean(np.square(features))):.1f}",
            f"{epoch['phase2_loss']:.2f}",
        )
