"""The designs of the networks. The help reads them, so they need no Keras."""

from typing import NamedTuple

# Orientations × filters in the last stage. The cost follows this, not the number of orientations.
WIDTHS = {"tiny": 64, "small": 128, "medium": 192, "large": 256, "xlarge": 512}


class Design(NamedTuple):
    """The first three are defaults. There are enough stages to bring a side to `last_side`."""

    rotations: int
    kernel_size: int
    centred: bool
    last_side: int
    blurs: bool = False
    cools: bool = True  # Whether plain `fit` starts at a higher rate, and lowers it.


NETWORKS = {
    "full": Design(4, 3, False, 5),
    "steerable": Design(8, 3, False, 8, cools=False),
    "smooth": Design(16, 5, True, 8, blurs=True),
}


class Backbone(NamedTuple):
    """A view at the usual `side` takes `milliseconds` on two cores. Sides go by `step`."""

    side: int
    step: int
    milliseconds: float
    tuning_rate: float

    def usable(self, side: int | None) -> int:
        return max(1, round((side or self.side) / self.step)) * self.step

    def seconds(self, side: int) -> float:
        return self.milliseconds / 1000 * (side / self.side) ** 2


BACKBONES = {"resnet18": Backbone(160, 1, 10, 1e-3), "dinov2": Backbone(112, 14, 22, 3e-5)}
SHALLOW = "shallow_resnet18"  # Its first layers alone, which see only small things and texture.
ROOMY_SIZE = 224  # Backbones can use images of this side, which is ImageNet's usual one.
