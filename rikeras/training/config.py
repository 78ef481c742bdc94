"""Everything that decides a run. Each field is also a flag of `rikeras train`."""

import dataclasses
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from rikeras.arguments import InputError, number, one_of, whole_number
from rikeras.data.augmentation import TURNS, Augmentation
from rikeras.data.sources import SAMPLE
from rikeras.layers.base_rbm import VISIBLE_UNITS
from rikeras.models import encoders, nca
from rikeras.models.invariant import WIDTHS
from rikeras.models.nca_data import check_batch_size
from rikeras.models.rif import METHODS, OBJECTIVES, PROCEDURES, RIFSettings
from rikeras.turning import FILLS

MODELS = ("invariant", "gao_ji", "dieleman", "rif", "baseline", "nca")
# Fields that only some runs read: the starts of their names, and the settings that read them.
_INVARIANT: dict[str, tuple[str, ...]] = {"model": ("invariant",), "nca_network": ("invariant",)}
READ_BY: dict[tuple[str, ...], dict[str, tuple[str, ...]]] = {
    ("rotations",): _INVARIANT | {"model": ("invariant", "gao_ji", "dieleman")},
    ("reflections", "width", "stages", "kernel_size", "centred"): _INVARIANT,
    ("rif_",): {"model": ("rif",)},
    ("nca_",): {"model": ("nca",)},
    ("pretrain_", "unlabelled"): {"pretrain": ("cdbn", "dbn")},
}
# The networks whose first layers each kind of pretraining fits.
PRETRAINS = {"cdbn": ("baseline", "rif"), "dbn": ("dbn",)}


def _readers(name: str) -> dict[str, tuple[str, ...]]:
    return next((by for names, by in READ_BY.items() if name.startswith(names)), {"model": MODELS})


def _one_line(name: str, value: Any) -> None:
    # A line break would become another flag in flags.txt.
    if not isinstance(value, str) or value.splitlines() != [value]:
        raise InputError(f"{name} must be one line of text, not {value!r}.")


def _seed(name: str, value: Any) -> None:
    number(name, whole_number(name, value, minimum=0), high=2**32 - 1)


def _positive(name: str, value: Any) -> None:
    if number(name, value) == 0:
        raise InputError(f"{name} must be above 0.")


_fraction = partial(number, high=0.9)


def _option(default: Any, about: str, check: Callable[[str, Any], Any] | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"about": about, "check": check})


def _choice(default: str | None, about: str, choices: Collection[str]) -> Any:
    metadata = {"about": about, "check": partial(one_of, choices=choices), "choices": choices}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """A field left as None takes a default that suits the model and the data."""

    data: str = _option(SAMPLE, "'sample', 'tfds:NAME', an .npz file or class folders.", _one_line)
    tfds_dir: str | None = _option(None, "Where TensorFlow Datasets keeps its files.", _one_line)
    merge_6_9: bool | None = _option(None, "Label nines as 6. On for the sample, off otherwise.")
    validation_fraction: float = _option(0.1, "Share of training images held out.", _fraction)
    test_fraction: float = _option(0.2, "Share held out if the source has no test part.", _fraction)
    labels: int | None = _option(None, "Keep only this many training labels.", whole_number)

    model: str = _choice("invariant", "The network to train.", MODELS)
    epochs: int | None = _option(None, "Epochs. By default, more for less data.", whole_number)
    steps_per_epoch: int | None = _option(
        None, "Batches an epoch; one pass if unset.", whole_number
    )
    batch_size: int | None = _option(None, "Images a batch.", whole_number)
    optimizer: str | None = _choice(
        None, "Muon is for convolutions with batch norm.", ("adam", "muon")
    )
    learning_rate: float | None = _option(None, "The schedule's highest rate.", _positive)
    schedule: str = _choice("cosine", "Cosine has a short warm-up.", ("cosine", "constant"))
    weight_decay: float | None = _option(None, "Decoupled, as in AdamW.", number)
    label_smoothing: float | None = _option(
        None, "Share of a label spread over all classes.", _fraction
    )
    seed: int = _option(0, "Decides the splits, the weights and the batches.", _seed)

    augment_turns: str | None = _choice(None, "Random turns of the training images.", TURNS)
    augment_mirror: bool = _option(False, "Mirror half of the training images.")
    augment_shift: float | None = _option(None, "Longest shift, as a share of the side.", _fraction)
    augment_stretch: float | None = _option(None, "Largest stretch, as a share.", _fraction)
    augment_warp: float = _option(0.0, "Largest smooth bend, as a share of the side.", _fraction)

    rotations: int | None = _option(None, "Orientations: 4, 8, 12, 16 and so on.", whole_number)
    reflections: bool = _option(False, "Make the invariant model ignore mirroring too.")
    width: str = _choice("small", "The invariant model's size.", WIDTHS)
    stages: int | None = _option(None, "The invariant model's depth.", whole_number)
    kernel_size: int = _option(3, "The side of the invariant model's filters.", whole_number)
    centred: bool = _option(False, "Objects are central: the invariant model discounts corners.")

    rif_objective: str = _choice(RIFSettings.objective, "RIF's objective.", OBJECTIVES)
    rif_weight: float = _option(RIFSettings.weight, "Multiplies RIF's objective.", number)
    rif_procedure: str = _choice(RIFSettings.procedure, "When phase 2 runs.", PROCEDURES)
    rif_phase2_share: float = _option(
        RIFSettings.phase2_share, "Share of each epoch in phase 2 (Procedure I).", _fraction
    )
    rif_phase2_learning_rate: float = _option(
        RIFSettings.phase2_learning_rate, "Phase 2's constant learning rate.", number
    )
    rif_rotations: int = _option(
        RIFSettings.rotations, "Angles in a full turn.", partial(whole_number, minimum=2)
    )
    rif_method: str = _choice(RIFSettings.method, "How RIF turns a filter.", METHODS)

    nca_network: str = _choice("baseline", "The network below the embedding.", encoders.NETWORKS)
    nca_embedding_size: int = _option(
        encoders.EMBEDDING_SIZE, "Numbers in an embedding.", whole_number
    )
    nca_activation: str = _choice("linear", "The embedding's activation.", encoders.ACTIVATIONS)
    nca_objective: str = _choice(nca.NCASettings.objective, "NCA's objective.", nca.OBJECTIVES)
    nca_cross_entropy: float = _option(0.0, "The weight of cross-entropy beside NCA.", number)
    nca_rif: float = _option(0.0, "The weight of RIF's objective beside NCA.", number)
    nca_neighbours: int = _option(nca.NCASettings.neighbours, "How many vote.", whole_number)
    nca_bank_size: int = _option(
        nca.NCASettings.bank_size, "Most training images that can vote.", whole_number
    )

    pretrain: str | None = _choice(None, "First trains RBMs on the images alone.", PRETRAINS)
    unlabelled: str | None = _option(None, "More images for that: a folder or .npz.", _one_line)
    pretrain_epochs: int | None = _option(None, "Epochs for each RBM.", whole_number)
    pretrain_batch_size: int | None = _option(None, "Images a batch.", whole_number)
    pretrain_learning_rate: float | None = _option(None, "The cosine's highest rate.", _positive)
    pretrain_visible: str | None = _choice(None, "The units that model pixels.", VISIBLE_UNITS)
    pretrain_gibbs_steps: int = _option(1, "The k of CD-k.", whole_number)
    pretrain_persistent: bool = _option(False, "Keep the chains between updates.")

    fill: str = _choice("nearest", "What fills a turned test image's corners.", FILLS)
    turned_test_images: int = _option(
        10_000, "Most test images scored at each angle.", whole_number
    )
    output_dir: str | None = _option(None, "The run folder; runs/MODEL-N if unset.", _one_line)
    export_dir: str = _option("saved_models", "Gets the next numbered SavedModel.", _one_line)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, check = getattr(self, field.name), field.metadata["check"]
            if check and not (value is None and field.default is None):
                check(f"--{field.name}", value)
            if value != field.default and not self.reads(field.name):
                readers = _readers(field.name)
                wanted = (f"--{name}={' or '.join(values)}" for name, values in readers.items())
                chosen = f"nca on {self.network}" if self.model == "nca" else self.model
                instead = "" if "pretrain" in readers else f", not {chosen}"
                raise InputError(f"--{field.name} is for {', or '.join(wanted)}{instead}.")
        if self.pretrain and self.network not in PRETRAINS[self.pretrain]:
            raise InputError(
                f"--pretrain={self.pretrain} does not fit the {self.network} network: cdbn is for "
                "baseline, rif and nca on the baseline, and dbn is for --nca_network=dbn."
            )
        if self.model == "nca" and self.batch_size:
            check_batch_size(self.batch_size)
        if self.rif_method == "ring":
            one_of("With --rif_method=ring, --rif_rotations", self.rif_rotations, (2, 4, 8))

    def reads(self, field: str) -> bool:
        return any(getattr(self, name) in values for name, values in _readers(field).items())

    @property
    def network(self) -> str:
        return self.nca_network if self.model == "nca" else self.model

    def with_prefix(self, prefix: str) -> dict[str, Any]:
        """The fields that start with `prefix`, without it."""
        fields = dataclasses.asdict(self).items()
        return {name.removeprefix(prefix): v for name, v in fields if name.startswith(prefix)}

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(**self.with_prefix("augment_"))

    def as_flagfile(self) -> str:
        """Flags that repeat the run. Its destinations are left out, so a repeat keeps clear."""
        return "".join(
            f"--{name}={str(value).lower() if isinstance(value, bool) else value}\n"
            for name, value in dataclasses.asdict(self).items()
            if value is not None and self.reads(name)
            if name not in ("output_dir", "export_dir")
        )
