"""The network that is invariant by construction."""

import rikeras
from rikeras.base.arguments import Model, Sides, whole_number
from rikeras.base.options import choice, option
from rikeras.training.specs.base import Mirroring, WithBatchNorm

WIDTHS = ("tiny", "small", "medium", "large", "xlarge")


class InvariantNetwork(Mirroring):
    """Invariant models."""

    width: str = choice("small", "The invariant model's size.", WIDTHS, common=True)
    stages: int | None = option(None, "The invariant model's depth.", whole_number)
    kernel_size: int = option(3, "The side of the invariant model's filters.", whole_number)
    centred: bool = option(False, "Objects are central, so discount the corners.")

    def trunk(self, shape: Sides) -> Model:
        return rikeras.build_invariant_trunk(shape, **vars(InvariantNetwork.of(self)))


class Invariant(InvariantNetwork, WithBatchNorm):
    pass
