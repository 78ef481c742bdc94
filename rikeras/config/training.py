"""The flags that say how a model is trained, and where the result goes."""

import dataclasses
from functools import partial

from rikeras.base.arguments import number, whole_number
from rikeras.config.options import (
    ANY_RUN,
    Options,
    check_fraction,
    check_positive,
    check_share,
    check_text,
    option,
)
from rikeras.geometry.angles import AUGMENT_ANGLE_COUNTS

_PRETRAINING = {"pretrain": ("cdbn", "dbn")}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingConfig(Options):
    """The length of training, its batches, and the choices that validation makes."""

    topic = "Training"

    start_from: str | None = option(
        None, "An earlier run to continue, with more images or classes.", check_text, is_path=True
    )
    epochs: int | None = option(
        None, "By default, more for less data.", whole_number, is_common=True
    )
    steps_per_epoch: int | None = option(
        None, "Batches an epoch; by default, one pass.", whole_number
    )
    batch_size: int | None = option(None, "Images a batch.", whole_number)
    scaling: str | None = option(
        None,
        "How pixels are brought to about 0 to 1.",
        choices=("robust", "range", "mean", "per_image"),
    )
    class_weights: bool | None = option(None, "Weigh classes equally. On if their sizes differ.")
    keep_best: bool | None = option(
        None,
        "Keep the epoch that scores best on validation. On if that can judge.",
        is_tunable=False,
    )
    validation_angles: str | None = option(
        None,
        "The rotations that choose the epoch; any if unset.",
        choices=("any", "eighths"),
        is_tunable=False,
    )
    choose: str | None = option(
        None,
        "Try values on validation: 'learning_rate=0.01,0.03 epochs=5,10'",
        check_text,
        is_tunable=False,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Options):
    """The optimizer, its learning rate and the loss's smoothing."""

    topic = "The optimizer"

    optimizer: str | None = option(
        None, "Muon is for convolutions with batch norm.", choices=("adam", "muon", "momentum")
    )
    learning_rate: float | None = option(None, "The schedule's highest rate.", check_positive)
    schedule: str = option(
        "cosine", "Cosine has a short warm-up.", choices=("cosine", "constant", "step", "inverse")
    )
    weight_decay: float | None = option(None, "Decoupled, as in AdamW.", number)
    label_smoothing: float | None = option(None, "Share of a label spread evenly.", check_fraction)
    momentum: float = option(
        0.9, "Share of velocity kept.", check_share, only_with={"optimizer": ("momentum",)}
    )
    decay_gamma: float | None = option(
        None, "The schedule's gamma.", check_share, only_with={"schedule": ("step", "inverse")}
    )
    decay_steps: int | None = option(
        None, "Steps between drops of the rate.", whole_number, only_with={"schedule": ("step",)}
    )
    decay_power: float = option(
        0.75, "The inverse schedule's power.", number, only_with={"schedule": ("inverse",)}
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class AugmentationConfig(Options):
    """The random changes to training images."""

    topic = "Augmentation"

    augment_turns: str | None = option(
        None, "Random rotations of the training images.", choices=AUGMENT_ANGLE_COUNTS
    )
    augment_mirror: bool | None = option(None, "Mirror half of the images. On for masks.")
    augment_shift: float | None = option(
        None, "Longest shift, as a share of the side.", check_fraction
    )
    augment_stretch: float | None = option(None, "Largest stretch, as a share.", check_fraction)
    augment_warp: float | None = option(
        None, "Largest smooth bend, as a share of the side.", check_fraction, harmless=0.0
    )
    augment_exposure: float | None = option(
        None,
        "Largest factor by which the exposure changes; 1 is none. Default: as validation favours.",
        partial(number, low=1, high=100),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnlabelledConfig(Options):
    """Learning from images without labels: pretraining, and distillation from a teacher."""

    topic = "Images without labels"

    pretrain: str | None = option(
        None, "First trains RBMs on the images alone.", choices=("cdbn", "dbn")
    )
    teacher: str | None = option(
        None,
        "An earlier run, whose predictions for --unlabelled are learnt too.",
        check_text,
        is_path=True,
    )
    unlabelled: str | None = option(
        None,
        "More images: a folder or .npz.",
        check_text,
        is_path=True,
        only_with=_PRETRAINING | {"teacher": ANY_RUN},
    )
    pretrain_epochs: int | None = option(
        None, "Epochs for each RBM.", whole_number, only_with=_PRETRAINING
    )
    pretrain_batch_size: int | None = option(
        None, "Images a batch.", whole_number, only_with=_PRETRAINING
    )
    pretrain_learning_rate: float | None = option(
        None, "The cosine's highest rate.", check_positive, only_with=_PRETRAINING
    )
    pretrain_visible: str | None = option(
        None, "The units that model pixels.", choices=("binary", "gaussian"), only_with=_PRETRAINING
    )
    pretrain_gibbs_steps: int = option(1, "The k of CD-k.", whole_number, only_with=_PRETRAINING)
    pretrain_persistent: bool = option(
        False, "Keep the chains between updates.", only_with=_PRETRAINING
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class OutputConfig(Options):
    """Where a run is written, and the devices that train it."""

    topic = "Output and devices"

    output_dir: str | None = option(
        None,
        "The run folder; runs/invariant-N, or runs/MODEL-N with --model.",
        check_text,
        is_common=True,
        is_recorded=False,
    )
    export_dir: str | None = option(
        None,
        "Gets the next numbered SavedModel. If unset, saved_models does, unless it has a model.",
        check_text,
        is_common=True,
        is_recorded=False,
    )
    tensorboard: bool = option(False, "Write TensorBoard logs into the run.", is_recorded=False)
    precision: str = option(
        "float32",
        "For training; the model is saved in float32.",
        choices=("float32", "mixed_float16", "mixed_bfloat16"),
    )
    mirrored: bool = option(False, "Share each batch among this machine's GPUs.", is_recorded=False)
    workers: int | None = option(
        None, "Processes that compute frozen features.", whole_number, is_recorded=False
    )
    scheduler: str | None = option(
        None, "Or the address of a Dask cluster that does.", check_text, is_recorded=False
    )
