"""Keras layers for oriented maps: (batch, height, width, rotations, channels)."""

from rikeras.layers.flows import FlattenFlows, TurnBack
from rikeras.layers.maxout import Maxout
from rikeras.layers.pooling import Downsample2D
from rikeras.layers.rif_regularizer import RIFRegularizer
from rikeras.layers.rotated_conv import RotatedConv2D

__all__ = [
    "Downsample2D",
    "FlattenFlows",
    "Maxout",
    "RIFRegularizer",
    "RotatedConv2D",
    "TurnBack",
]
