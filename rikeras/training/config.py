"""Everything that decides a run. Each field is also a flag of `rikeras train`."""

import dataclasses
from functools import partial
from typing import Any

from rikeras.base.arguments import InputError, number, one_of, whole_number
from rikeras.base.options import check_options, choice, one_line, option, value_type
from rikeras.data.feeding.augmentation import TURNS, Augmentation
from rikeras.data.feeding.scaling import SCALINGS
from rikeras.data.reading.images import MAX_PIXELS, Reader, any_number, check_pages
from rikeras.data.sources.kinds import SAMPLE
from rikeras.data.sources.tables import Columns
from rikeras.geometry.turning import FILLS
from rikeras.layers.base_rbm import VISIBLE_UNITS
from rikeras.models.invariant import WIDTHS
from rikeras.models.precision import PRECISIONS
from rikeras.models.thesis import cheng, encoders, nca
from rikeras.models.thesis.nca_data import check_batch_size
from rikeras.models.thesis.rif import METHODS, OBJECTIVES, PROCEDURES, RIFSettings
from rikeras.training.choices import as_flags, candidates

SMALL_MODELS = ("mlp", "small_cnn", "small_cnn_pooled", "cifar")
HANDOUT_MODELS = (*SMALL_MODELS, "resnet34")
PLAIN_MODELS = ("baseline", *HANDOUT_MODELS)  # Nothing in them is about turns.
EXACT_MODELS = ("invariant", "pretrained", "gao_ji", "dieleman")
MODELS = (*EXACT_MODELS, "rif", "cheng", "nca", *PLAIN_MODELS)
# Fields that only some runs read: the starts of their names, and the settings that read them.
_INVARIANT: dict[str, tuple[str, ...]] = {"model": ("invariant",), "nca_network": ("invariant",)}
READ_BY: dict[tuple[str, ...], dict[str, tuple[str, ...]]] = {
    ("rotations",): _INVARIANT | {"model": EXACT_MODELS},
    ("reflections",): _INVARIANT | {"model": ("invariant", "pretrained")},
    ("width", "stages", "kernel_size", "centred"): _INVARIANT,
    ("rif_",): {"model": ("rif",)},
    ("nca_",): {"model": ("nca",)},
    ("pretrain_", "unlabelled"): {"pretrain": ("cdbn", "dbn")},
    ("cheng_",): {"model": ("cheng",)},
    ("pretrained_",): {"model": ("pretrained",)},
    ("batch_norm",): {"model": SMALL_MODELS},
    ("recompute_",): {"model": ("invariant", "pretrained", "gao_ji", *HANDOUT_MODELS)},
    ("ten_crops", "vote"): {"model": PLAIN_MODELS},
    ("momentum",): {"optimizer": ("momentum",)},
    ("decay_gamma",): {"schedule": ("step", "inverse")},
    ("decay_steps",): {"schedule": ("step",)},
    ("decay_power",): {"schedule": ("inverse",)},
}
SCHEDULES = ("cosine", "constant", "step", "inverse")
# The networks whose first layers each kind of pretraining fits.
PRETRAINS = {"cdbn": ("baseline", "rif"), "dbn": ("dbn",)}


def _readers(name: str) -> dict[str, tuple[str, ...]]:
    return next((by for names, by in READ_BY.items() if name.startswith(names)), {"model": MODELS})


def _seed(name: str, value: Any) -> None:
    number(name, whole_number(name, value, minimum=0), high=2**32 - 1)


def _positive(name: str, value: Any) -> None:
    if number(name, value) == 0:
        raise InputError(f"{name} must be above 0.")


_fraction, _share = partial(number, high=0.9), partial(number, high=1)


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """A field left as None takes a default that suits the model and the data."""

    data: str = option(SAMPLE, "Class folders, a CSV, an .npz, 'tfds:NAME' or 'sample'.", one_line)
    tfds_dir: str | None = option(None, "Where TensorFlow Datasets keeps its files.", one_line)
    merge_6_9: bool | None = option(None, "Label nines as 6. On for the sample, off otherwise.")
    validation_fraction: float = option(0.1, "Share of training images held out.", _fraction)
    test_fraction: float = option(0.2, "Share held out if the source has no test part.", _fraction)
    labels: int | None = option(None, "Keep only this many training labels.", whole_number)

    model: str = choice("invariant", "The network to train.", MODELS)
    epochs: int | None = option(None, "Epochs. By default, more for less data.", whole_number)
    steps_per_epoch: int | None = option(None, "Batches an epoch; one pass if unset.", whole_number)
    batch_size: int | None = option(None, "Images a batch.", whole_number)
    optimizer: str | None = choice(
        None, "Muon is for convolutions with batch norm.", ("adam", "muon", "momentum")
    )
    learning_rate: float | None = option(None, "The schedule's highest rate.", _positive)
    schedule: str = choice("cosine", "Cosine has a short warm-up.", SCHEDULES)
    weight_decay: float | None = option(None, "Decoupled, as in AdamW.", number)
    label_smoothing: float | None = option(
        None, "Share of a label spread over all classes.", _fraction
    )
    seed: int = option(0, "Decides the splits, the weights and the batches.", _seed)

    augment_turns: str | None = choice(None, "Random turns of the training images.", TURNS)
    augment_mirror: bool = option(False, "Mirror half of the training images.")
    augment_shift: float | None = option(None, "Longest shift, as a share of the side.", _fraction)
    augment_stretch: float | None = option(None, "Largest stretch, as a share.", _fraction)
    augment_warp: float = option(0.0, "Largest smooth bend, as a share of the side.", _fraction)

    rotations: int | None = option(None, "Orientations: 4, 8, 12, 16 and so on.", whole_number)
    reflections: bool = option(False, "Make the invariant model ignore mirroring too.")
    width: str = choice("small", "The invariant model's size.", WIDTHS)
    stages: int | None = option(None, "The invariant model's depth.", whole_number)
    kernel_size: int = option(3, "The side of the invariant model's filters.", whole_number)
    centred: bool = option(False, "Objects are central: the invariant model discounts corners.")

    rif_objective: str = choice(RIFSettings.objective, "RIF's objective.", OBJECTIVES)
    rif_weight: float = option(RIFSettings.weight, "Multiplies RIF's objective.", number)
    rif_procedure: str = choice(RIFSettings.procedure, "When phase 2 runs.", PROCEDURES)
    rif_phase2_share: float = option(
        RIFSettings.phase2_share, "Share of each epoch in phase 2 (Procedure I).", _fraction
    )
    rif_phase2_learning_rate: float = option(
        RIFSettings.phase2_learning_rate, "Phase 2's constant learning rate.", number
    )
    rif_rotations: int = option(
        RIFSettings.rotations, "Angles in a full turn.", partial(whole_number, minimum=2)
    )
    rif_method: str = choice(RIFSettings.method, "How RIF turns a filter.", METHODS)

    nca_network: str = choice("baseline", "The network below the embedding.", encoders.NETWORKS)
    nca_embedding_size: int = option(
        encoders.EMBEDDING_SIZE, "Numbers in an embedding.", whole_number
    )
    nca_activation: str = choice("linear", "The embedding's activation.", encoders.ACTIVATIONS)
    nca_objective: str = choice(nca.NCASettings.objective, "NCA's objective.", nca.OBJECTIVES)
    nca_cross_entropy: float = option(0.0, "The weight of cross-entropy beside NCA.", number)
    nca_rif: float = option(0.0, "The weight of RIF's objective beside NCA.", number)
    nca_neighbours: int = option(nca.NCASettings.neighbours, "How many vote.", whole_number)
    nca_bank_size: int = option(
        nca.NCASettings.bank_size, "Most training images that can vote.", whole_number
    )

    pretrain: str | None = choice(None, "First trains RBMs on the images alone.", PRETRAINS)
    unlabelled: str | None = option(None, "More images for that: a folder or .npz.", one_line)
    pretrain_epochs: int | None = option(None, "Epochs for each RBM.", whole_number)
    pretrain_batch_size: int | None = option(None, "Images a batch.", whole_number)
    pretrain_learning_rate: float | None = option(None, "The cosine's highest rate.", _positive)
    pretrain_visible: str | None = choice(None, "The units that model pixels.", VISIBLE_UNITS)
    pretrain_gibbs_steps: int = option(1, "The k of CD-k.", whole_number)
    pretrain_persistent: bool = option(False, "Keep the chains between updates.")

    fill: str = choice("nearest", "What fills a turned test image's corners.", FILLS)
    turned_test_images: int | None = option(
        None, "Most test images scored at each angle.", whole_number
    )
    output_dir: str | None = option(None, "The run folder; runs/MODEL-N if unset.", one_line)
    export_dir: str = option("saved_models", "Gets the next numbered SavedModel.", one_line)

    path_column: str | None = option(None, "The heading of a CSV's paths.", one_line)
    label_column: str | None = option(None, "The heading of a CSV's labels.", one_line)
    group_column: str | None = option(
        None, "A CSV's patients or scenes, which no split divides; or 'none'.", one_line
    )
    image_size: int | None = option(
        None, "Files are resized to this side; 0 keeps theirs.", partial(whole_number, minimum=0)
    )
    pages: str | None = option(None, "For files with several: max, mean, bands, or N.", check_pages)
    no_data: float | None = option(None, "Replaces NaN and infinite pixels.", any_number)
    max_pixels: int = option(MAX_PIXELS, "A larger image is refused.", whole_number)
    skip_unreadable: bool = option(False, "List the files that cannot be used, and go on.")
    scaling: str | None = choice(None, "How pixels are brought to about 0 to 1.", SCALINGS)
    class_weights: bool | None = option(None, "Weigh classes equally. On if their sizes differ.")
    keep_best: bool = option(True, "Keep the epoch that scores best on validation.")
    tensorboard: bool = option(False, "Write TensorBoard logs into the run folder.")

    momentum: float = option(0.9, "The share of SGD's velocity that a step keeps.", _share)
    decay_gamma: float | None = option(None, "The schedule's gamma.", _share)
    decay_steps: int | None = option(None, "Steps between drops of the rate.", whole_number)
    decay_power: float = option(0.75, "The inverse schedule's power.", number)
    batch_norm: bool = option(False, "Put batch norm before each ReLU.")
    recompute_batch_norm: bool = option(False, "End with the training set's true statistics.")
    ten_crops: int | None = option(None, "Train on random crops of this side.", whole_number)
    vote: bool = option(True, "Predict the ten crops' majority, not from the centre crop.")
    choose: str | None = option(
        None, "Values to try on validation, as 'learning_rate=0.01,0.03 epochs=5,10'.", one_line
    )
    cheng_rotations: int = option(
        cheng.ROTATIONS, "Views of each image.", partial(whole_number, minimum=2)
    )
    cheng_weight: float = option(cheng.WEIGHT, "Multiplies RILayer's term.", number)
    cheng_decay: float = option(cheng.DECAY, "Multiplies the last kernels' squares.", number)
    pretrained_weights: str | None = option(None, "A copy of the weights file.", one_line)
    pretrained_side: int = option(
        96, "Smaller images are enlarged to this side.", partial(whole_number, minimum=0)
    )

    precision: str = choice("float32", "For training; the model is saved in float32.", PRECISIONS)
    mirrored: bool = option(False, "Share each batch among all of this machine's GPUs.")

    def __post_init__(self) -> None:
        check_options(self)
        for field in dataclasses.fields(self):
            if getattr(self, field.name) != field.default and not self.reads(field.name):
                readers = _readers(field.name)
                wanted = (f"--{name}={' or '.join(values)}" for name, values in readers.items())
                chosen = f"nca on {self.network}" if self.model == "nca" else self.model
                instead = f", not {chosen}" if "model" in readers else ""
                raise InputError(f"--{field.name} is for {', or '.join(wanted)}{instead}.")
        if self.pretrain and self.network not in PRETRAINS[self.pretrain]:
            raise InputError(
                f"--pretrain={self.pretrain} does not fit the {self.network} network: cdbn is for "
                "baseline, rif and nca on the baseline, and dbn is for --nca_network=dbn."
            )
        if self.pretrain and self.scaling not in (None, "range"):
            raise InputError("--pretrain needs --scaling=range, which keeps pixels within 0 to 1.")
        if self.model == "nca" and self.batch_size:
            check_batch_size(self.batch_size)
        if self.rif_method == "ring":
            one_of("With --rif_method=ring, --rif_rotations", self.rif_rotations, (2, 4, 8))
        if self.model == "pretrained" and self.scaling == "mean":
            raise InputError("--model=pretrained subtracts ImageNet's means, not --scaling=mean.")
        if self.recompute_batch_norm and self.model in SMALL_MODELS and not self.batch_norm:
            raise InputError(f"--recompute_batch_norm needs --batch_norm with {self.model}.")
        if not (self.vote or self.ten_crops):
            raise InputError("--novote is for --ten_crops.")
        if self.choose and self.pretrain:
            raise InputError("--choose cannot be used with --pretrain.")
        if self.choose and self.labels:
            raise InputError("--choose trains on validation's labels too, so it exceeds --labels.")
        for settings in self.candidates:
            try:
                dataclasses.replace(self, choose=None, **settings)
            except InputError as error:
                raise InputError(f"--choose would try {as_flags(settings)}, but {error}") from None

    def reads(self, field: str) -> bool:
        return any(getattr(self, name) in values for name, values in _readers(field).items())

    @property
    def network(self) -> str:
        return self.nca_network if self.model == "nca" else self.model

    @property
    def candidates(self) -> list[dict[str, Any]]:
        return candidates(self.choose, TrainConfig) if self.choose else []

    @property
    def aims_at_turns(self) -> bool:
        """If not, turned images have no say in which epoch or candidate is kept."""
        return self.model not in HANDOUT_MODELS or self.augment_turns != "none"

    def with_prefix(self, prefix: str) -> dict[str, Any]:
        """The fields that start with `prefix`, without it."""
        fields = dataclasses.asdict(self).items()
        return {name.removeprefix(prefix): v for name, v in fields if name.startswith(prefix)}

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(**self.with_prefix("augment_"))

    @property
    def reader(self) -> Reader:
        return Reader(self.pages, self.no_data, self.max_pixels)

    @property
    def columns(self) -> Columns:
        return Columns(self.path_column, self.label_column, self.group_column)

    @classmethod
    def from_flagfile(cls, text: str) -> "TrainConfig":
        """Reads what `as_flagfile` wrote."""
        types = {f"--{field.name}": value_type(field) for field in dataclasses.fields(cls)}
        values: dict[str, Any] = {}
        for flag, value in (line.split("=", 1) for line in text.splitlines() if line[:2] == "--"):
            values[flag[2:]] = value == "true" if types[flag] is bool else types[flag](value)
        return cls(**values)

    def as_flagfile(self) -> str:
        """Flags that repeat the run. Its destinations and devices are left out."""
        return "".join(
            f"--{name}={str(value).lower() if isinstance(value, bool) else value}\n"
            for name, value in dataclasses.asdict(self).items()
            if value is not None and self.reads(name)
            if name not in ("output_dir", "export_dir", "tensorboard", "mirrored")
        )
