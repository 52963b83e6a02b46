"""Affine maps as one matmul each, on concatenated inputs and with concatenated outputs."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from lexdraw.draw.fast.layout import BackendLayout
from lexdraw.draw.fast.padding import pad_to_shape
from lexdraw.draw.fast.scan import Deferred
from lexdraw.draw.model.weights import Layer
from lexdraw.runtime.devices import round_up

# The row counts that go on the right of a CPU's matmul, where they are padded to multiples of 16.
_SMALL_ROW_COUNTS = frozenset([*range(33), 48, 64])
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class MergedAffine:
    """An `Affine` that computes all its layers in one matmul.

    Attributes:
        dense: Applies the merged weights, which are padded to the layout's tile.
        input_names: The inputs, in the order of the weight matrix's rows.
        widths: The width of each output group.
    """

    dense: Callable[[Array], Array]
    input_names: tuple[str, ...] = dataclasses.field(metadata=_STATIC)
    widths: tuple[int, ...] = dataclasses.field(metadata=_STATIC)
    dtype: DTypeLike = dataclasses.field(metadata=_STATIC)

    def __call__(self, **inputs: Array) -> list[Array]:
        x = jnp.concatenate([inputs[name].astype(self.dtype) for name in self.input_names], -1)
        *groups, _ = jnp.split(self.dense(x), list(itertools.accumulate(self.widths)), -1)
        return [group.astype(jnp.promote_types(self.dtype, jnp.float32)) for group in groups]


def merge_layers(layers: Sequence[Layer], layout: BackendLayout, dtype: DTypeLike) -> MergedAffine:
    """Packs the weights of `layers`, which must have the same inputs, into one matrix."""
    barrier = layout.apply_optimization_barrier
    input_names = tuple(sorted(layers[0].keys() - {"bias"}))

    def merge_blocks(name: str) -> Array:
        blocks = [barrier(layer[name]) for layer in layers]
        merged = jnp.concatenate([block.reshape(*block.shape[:-2], -1) for block in blocks], -1)
        width = round_up(merged.shape[-1], 2 * layout.tile)
        return pad_to_shape(merged, (*merged.shape[:-1], width))

    weight = barrier(jnp.concatenate(barrier([merge_blocks(name) for name in input_names])))
    weight, bias = barrier(weight.astype(dtype)), merge_blocks("bias").astype(dtype)
    weight_transposed = barrier(jax.lax.stop_gradient(weight).T)
    dense = Deferred(functools.partial(_apply_dense, layout), (weight, weight_transposed, bias))
    shapes = [layer["bias"].shape for layer in layers]
    widths = tuple(units for groups, units in shapes for _ in range(groups))
    return MergedAffine(dense, input_names, widths, dtype)


def _apply_weight(
    layout: BackendLayout,
    x: Float[Array, "rows input"],
    weight: Float[Array, "input output"],
    weight_transposed: Float[Array, "output input"],
) -> Float[Array, "rows output"]:
    """Returns `x @ weight`. A CPU repacks the right operand per call, so a small `x` goes there."""
    if layout.is_cpu and len(x) in _SMALL_ROW_COUNTS:
        barrier = layout.apply_optimization_barrier
        return barrier(barrier(layout.multiply_matrices(weight_transposed, x, b_axis=-1)).T)
    return layout.multiply_matrices(x, weight)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _apply_dense(
    layout: BackendLayout,
    weight: Array,
    weight_transposed: Array,
    bias: Array,
    x: Float[Array, "*rows input"],
) -> Float[Array, "*rows output"]:
    result = _apply_weight(layout, x.reshape(-1, x.shape[-1]), weight, weight_transposed)
    return (result + bias.astype(result.dtype)[None]).reshape(*x.shape[:-1], -1)


def _dense_forward(layout: BackendLayout, *arguments: Array) -> tuple[Array, tuple[Array, ...]]:
    return _apply_dense(layout, *arguments), arguments


def _dense_backward(layout: BackendLayout, arguments: tuple[Array, ...], cotangent: Array) -> Any:
    """Assigns the whole gradient to `weight`, of which `weight_transposed` is a copy."""
    weight, weight_transposed, _, x = arguments
    cotangent = cotangent.astype(x.dtype).reshape(-1, weight.shape[1])
    columns = x.reshape(-1, x.shape[-1]).T
    if layout.is_cpu:  # reductions are slow, and a fused transpose would upcast the matmul
        with_ones = jnp.pad(columns, [(0, 1), (0, 0)], constant_values=1)
        product = layout.multiply_matrices(layout.apply_optimization_barrier(with_ones), cotangent)
        d_weight, d_bias = product[:-1], product[-1]
    else:
        d_weight, d_bias = layout.multiply_matrices(columns, cotangent), cotangent.sum(0)
    d_x = _apply_weight(layout, cotangent, weight_transposed, weight).reshape(x.shape)
    return d_weight.astype(x.dtype), None, d_bias.astype(x.dtype), d_x.astype(x.dtype)


_apply_dense.defvjp(_dense_forward, _dense_backward)
