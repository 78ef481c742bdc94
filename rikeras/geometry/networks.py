"""The designs of the invariant network. The help reads them, so they need no Keras."""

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
