"""Converts the model's weights and conditioning to the layouts that the kernels read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from lexdraw.draw.model.attention import AdditiveAttention, Attend
from lexdraw.draw.model.weights import Layer
from lexdraw.runtime.devices import get_matmul_precision, round_up

COLUMN_MULTIPLE = 32  # of every segment of a row of activations
_HEADS_MULTIPLE = 64


class PackedLayer(NamedTuple):
    """An affine map as one matrix in the compute dtype, and a float32 bias."""

    weight: Float[Array, "*direction input output"]
    bias: Float[Array, "*direction output"]


class PackedCaption(NamedTuple):
    """The operands of additive attention. All are None if the context is fixed."""

    keys: Float[Array, "batch token align"] | None = None
    values: Float[Array, "batch token context"] | None = None
    scorer: Float[Array, " align"] | None = None
    token_bias: Float[Array, "batch token"] | None = None  # 0, or -inf on padding


def pad_axis(array: Array, axis: int, size: int) -> Array:
    """Pads `axis` with zeros to `size`."""
    padding = [(0, 0)] * array.ndim
    padding[axis] = 0, size - array.shape[axis]
    return jnp.pad(array, padding)


def interleave_layer(layer: Layer, dtype: DTypeLike, **input_widths: int) -> PackedLayer:
    """Stacks the named `[input, group, unit]` blocks, padded, and interleaves groups by unit."""
    blocks = [pad_axis(layer[name], 0, width) for name, width in input_widths.items() if width]
    weight = jnp.concatenate(blocks).mT
    return PackedLayer(weight.reshape(len(weight), -1).astype(dtype), layer["bias"].T.ravel())


def concatenate_heads(layers: Sequence[Layer], dtype: DTypeLike) -> PackedLayer:
    """Merges maps of the decoder state into one, with their outputs side by side."""
    blocks = [layer["decoder"].reshape(len(layer["decoder"]), -1) for layer in layers]
    bias = jnp.concatenate([layer["bias"].ravel() for layer in layers])
    width = round_up(len(bias), _HEADS_MULTIPLE)
    weight = pad_axis(jnp.concatenate(blocks, 1), 1, width)
    return PackedLayer(weight.astype(dtype), pad_axis(bias, 0, width))


def compute_layer_gradient(
    inputs: Float[Array, "step batch input"], d_outputs: Float[Array, "step batch output"]
) -> PackedLayer:
    """Returns a layer's gradient, summed over all steps in one matmul."""
    precision = get_matmul_precision(inputs.dtype)
    d_weight = jnp.einsum("sbi,sbo->io", inputs, d_outputs, precision=precision)
    return PackedLayer(d_weight, d_outputs.sum((0, 1), jnp.float32))


def pack_caption(attend: Attend, batch_size: int, width: int, dtype: DTypeLike) -> PackedCaption:
    """Returns the operands of `attend`, padded to `batch_size` rows and `width` value columns."""
    if not isinstance(attend, AdditiveAttention):
        return PackedCaption()
    bound: Any = attend  # `KernelPrimitives.bind_constants` returns partial functions
    (keys, scorer), (values,) = bound.score.args, bound.mix.args
    token_bias = jnp.where(attend.is_real, 0, -jnp.inf).astype(jnp.float32)
    return PackedCaption(
        keys=pad_axis(keys.astype(dtype), 0, batch_size),
        values=pad_axis(pad_axis(values.astype(dtype), 0, batch_size), 2, width),
        scorer=scorer[0, 0],
        token_bias=pad_axis(token_bias, 0, batch_size),
    )


def attend_all_steps(
    attend: Attend, queries: Float[Array, "step batch query"]
) -> tuple[Float[Array, "step batch context"] | None, Float[Array, "step batch token"] | None]:
    """Returns every step's context and attention weights, by the model's own function."""
    return jax.vmap(attend)(queries)
