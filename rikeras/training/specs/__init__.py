"""The values of `--model`. Each name in the table is a file here, with one `Spec`."""

from rikeras.base import members
from rikeras.training.specs.base import Spec
from rikeras.training.specs.masks import Decoder, Unet

SPECS: dict[str, type[Spec]] = members(
    __name__,
    *("frozen", "invariant", "pretrained", "gao_ji", "dieleman", "rif", "cheng", "nca", "baseline"),
    *("mlp", "small_cnn", "small_cnn_pooled", "cifar", "resnet34"),
)
# A run with no --model picks from these; the last only if its flags suit neither of the others.
ON_BACKBONE, FROM_SCRATCH, FINE_TUNED = "frozen", "invariant", "pretrained"
FOR_MASKS: dict[str, type[Spec]] = {FROM_SCRATCH: Unet, ON_BACKBONE: Decoder}
