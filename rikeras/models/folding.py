"""Makes a model compute as an ordinary CNN does, for as long as it is being exported."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import keras
import tensorflow as tf
from keras import ops

from rikeras.base import keras_private
from rikeras.base.types import Array, Shape, Tensor
from rikeras.layers.base_conv import BaseRotatedConv
from rikeras.layers.batch_norm import BatchNormalization, apply_folded_batch_norm
from rikeras.layers.export_context import EXPORT, Export, export_of
from rikeras.layers.oriented import fold, unfold
from rikeras.models.cpu_paths import Call, use_cpu_paths
from rikeras.models.precision import to_float32

Overrides = dict[keras.Layer, dict[str, Call]]  # The attributes to set on each layer.
NORMS = BatchNormalization, keras.layers.BatchNormalization
MAX_TRANSPOSED_CLASSES = 8  # With more, the stock softmax is as quick as `_apply_softmax`.


@contextlib.contextmanager
def fold_weights(model: keras.Model, fourier: bool = False) -> Iterator[None]:
    """Makes the model predict only, in float32, with its rotated filters as constants.

    With `fourier`, a large batch takes a group convolution's Fourier path where that is quicker.
    Our layers fold themselves (see `layers.export_context`); four stock ones are changed here.
    """
    export = Export(tf.init_scope, tf.nn.bias_add, fourier)
    layers = [layer for layer in keras_private.list_nested_layers(model) if layer.built]
    with contextlib.ExitStack() as stack:
        stack.callback(EXPORT.reset, EXPORT.set(export))
        for layer, policy in to_float32(model):
            stack.callback(setattr, layer, "dtype_policy", policy)
        changes = {layer: _override_stock_layer(layer, export) for layer in layers}
        with keras_private.override_attributes(changes | _plan_fusions(layers, export)):
            yield


def trace_folded_model(
    model: keras.Model, call: Call | None = None, fourier: bool = False, shape: Shape | None = None
) -> Callable[[Array], Array]:
    """Traces a function that predicts NumPy images as quickly as an export, with fixed weights.

    `call` replaces the plain call of the model. A more specific input `shape` is quicker. `fourier`
    allows the paths that are slow to trace, and so pay only for many images.
    """
    images = tf.TensorSpec((None, *(shape or model.input_shape[1:])))
    with (
        fold_weights(model, fourier),
        use_cpu_paths(model) if fourier else contextlib.nullcontext(),
    ):
        function = tf.function(call or (lambda x: model(x, training=False)), autograph=False)
        traced = function.get_concrete_function(images)
    return lambda x: traced(tf.constant(x, tf.float32)).numpy()


def _plan_fusions(layers: list[keras.Layer], export: Export) -> Overrides:
    """Fuses each convolution with the batch norm, and the ReLU, that alone take its output."""
    consumers = _find_sole_consumers(layers)
    changes: Overrides = {}
    for conv in layers:
        if not (isinstance(conv, BaseRotatedConv) and export_of(conv)):
            continue
        norm = consumers.get(id(conv))
        if norm is None or type(norm) not in NORMS or norm.axis not in (-1, 4):
            continue
        if conv.activation is not keras.activations.linear:
            continue
        activation = consumers[id(norm)]
        has_relu = _is_plain_relu(activation)
        changes[conv] = {"call": partial(conv.call_fused, export=export, norm=norm, relu=has_relu)}
        changes[norm] = {"call": _pass_through}
        if has_relu:
            changes[activation] = {"call": _pass_through}
    return changes


def _find_sole_consumers(layers: list[keras.Layer]) -> dict[int, keras.Operation | None]:
    """Maps the `id` of each layer that is called once to the only layer that takes its output."""
    graphs = {layer: own for layer in layers if (own := keras_private.list_layer_calls(layer))}
    calls = [call for each in graphs.values() for call in each]
    ends = [x for model in graphs for x in model.outputs]
    uses = Counter(map(id, [*ends, *(x for call in calls for x in call.inputs)]))
    times = Counter(id(call.layer) for call in calls)
    once = [call for call in calls if times[id(call.layer)] == 1]
    consumers = {id(x): call.layer for call in once for x in call.inputs if uses[id(x)] == 1}
    return {id(call.layer): consumers.get(id(call.outputs[0])) for call in once}


def _is_plain_relu(layer: keras.Operation | None) -> bool:
    if layer is None or type(layer) is not keras.layers.ReLU:
        return False
    return layer.max_value is None and not (layer.negative_slope or layer.threshold)


def _pass_through(inputs: Tensor, **_: object) -> Tensor:
    return inputs


def _override_stock_layer(layer: keras.Layer, export: Export) -> dict[str, Call]:
    kind = type(layer)  # A user's subclass may compute something else.
    is_norm = kind is keras.layers.BatchNormalization
    if is_norm and layer.input_spec.ndim == 5 and layer.axis in (-1, 4):
        return {"call": lambda inputs, **_: apply_folded_batch_norm(layer, inputs, export)}
    if kind is keras.layers.ReLU:
        return {"call": partial(_call_on_images, layer.call)}
    if kind is keras.layers.Conv2D and layer.groups > 1 and layer.data_format == "channels_last":
        return {"convolution_op": partial(_convolve_by_groups, layer.convolution_op, layer.groups)}
    is_softmax = kind is keras.layers.Dense and layer.activation is keras.activations.softmax
    if is_softmax and export.fourier:
        return {"activation": _apply_softmax}
    return {}


def _call_on_images(call: Call, inputs: Tensor) -> Tensor:
    """Applies a ReLU with no reshape before it, so that it fuses with the convolution."""
    if len(inputs.shape) != 5 or None in inputs.shape[3:]:
        return call(inputs)
    images = fold(inputs)
    if tf.is_symbolic_tensor(inputs) and inputs.op.type == "Reshape":
        shape, before = images.shape[1:], inputs.op.inputs[0]
        if shape.is_fully_defined() and before.shape[1:] == shape:
            images = before  # The graph keeps the two reshapes when the batch's size is unknown.
    return unfold(call(images), *inputs.shape[3:])


def _apply_softmax(logits: Tensor) -> Tensor:
    """Puts the classes of a map first, since a softmax over a short last axis is slow."""
    if len(logits.shape) != 4 or logits.shape[3] > MAX_TRANSPOSED_CLASSES:
        return keras.activations.softmax(logits)
    planes = tf.transpose(tf.reshape(logits, (-1, logits.shape[3])))
    powers = tf.exp(planes - tf.reduce_max(planes, axis=0))
    return ops.reshape(tf.transpose(powers / tf.reduce_sum(powers, axis=0)), ops.shape(logits))


def _convolve_by_groups(convolve: Call, groups: int, *images_and_kernel: Tensor) -> Tensor:
    """Convolves each group separately. Keras would use XLA, which a server may lack."""
    pieces = (ops.split(each, groups, axis=3) for each in images_and_kernel)
    return ops.concatenate([*map(convolve, *pieces)], axis=3)
