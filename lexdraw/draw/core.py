"""The model as pure functions, for use under `jit`, `vmap` and `grad`.

Each takes `dtype`, the dtype of matmul operands, and `fast`. The fast path supports reverse-mode
first derivatives with respect to every input. With `fast=False` the same equations run on the plain
primitives, which support every JAX transformation. `fast="gpu"` selects that back end's layout on
any device. On the fast path, `kernels` selects fused Triton kernels or XLA for the loops. The
fast path is specialised to the batch size, so a symbolic one from `jax.export` uses the plain path.
"""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from lexdraw.draw.fast import padding
from lexdraw.draw.fast.guard import restrict_to_first_order
from lexdraw.draw.fast.layout import LAYOUTS
from lexdraw.draw.fast.primitives import FastPrimitives
from lexdraw.draw.kernels.selection import Kernels, select_kernels
from lexdraw.draw.model import loops
from lexdraw.draw.model.config import ModelConfig
from lexdraw.draw.model.layout import Layout, LayoutPrediction, compute_layout_loss, predict_layout
from lexdraw.draw.model.likelihood import compute_mean_image
from lexdraw.draw.model.primitives import Primitives
from lexdraw.draw.model.trace import Bound, Strokes, Trace
from lexdraw.draw.model.weights import Params
from lexdraw.errors import UserError

Fast = bool | Literal["cpu", "gpu", "tpu"]
"""Whether to use the optimised primitives, or the back end whose layout they use."""


def _cast_inputs(
    config: ModelConfig, dtype: DTypeLike, fast: Fast, kernels: Kernels | None, *arrays: Any
) -> tuple[Any, ...]:
    """Returns the primitives, followed by each tree of `arrays` cast to their `state_dtype`."""
    ops = Primitives(config, jnp.dtype(dtype))
    arrays = jax.tree.map(lambda array: jnp.asarray(array, ops.state_dtype), arrays)
    sizes = (size for array in jax.tree.leaves(arrays) for size in array.shape)
    if not fast or any(map(jax.export.is_symbolic_dim, sizes)):
        return ops, *arrays
    backend, primitives_class = jax.default_backend() if fast is True else fast, FastPrimitives
    if select_kernels(config, dtype, kernels) == "triton":
        from lexdraw.draw.kernels.primitives import KernelPrimitives  # imports Triton

        backend, primitives_class = "gpu", KernelPrimitives
    layout = LAYOUTS.get(backend, LAYOUTS["gpu"])
    ops = primitives_class(padding.pad_config(config, layout), ops.dtype, layout)
    return ops, *restrict_to_first_order(arrays)


def scale_images(images: Any) -> Any:
    """Maps uint8 images to [0, 1], and refuses other integer types, whose range is unknown."""
    if images.dtype == jnp.uint8:
        return images.astype(jnp.float32) / 255
    if jnp.issubdtype(images.dtype, jnp.integer):
        raise UserError(f"`images` must be uint8, or floats in [0, 1], got {images.dtype}")
    return images


def _pad_inputs(ops: Primitives, params: Params, latents: Array) -> tuple[Params, Array]:
    latent_shape = *latents.shape[:-1], ops.config.latent
    return padding.pad_params(params, ops.config), padding.pad_to_shape(latents, latent_shape)


@jax.named_scope("noise")
def latent_noise(
    config: ModelConfig, key: PRNGKeyArray, rows: Int[Array, " batch"]
) -> Float[Array, "step batch latent"]:
    """Returns standard normal noise for every step, for `infer`, `bound` and `generate`.

    An example's noise depends only on `key` and its index in `rows`, however the batch is split.
    """

    def sample_row(row: Array) -> Array:
        size = config.steps * config.latent
        return jax.random.normal(jax.random.fold_in(key, row), (size,), jnp.float32)

    noise = jax.lax.optimization_barrier(jax.vmap(sample_row)(rows))  # keeps it vectorised
    return noise.reshape(-1, config.steps, config.latent).swapaxes(0, 1)


def infer(
    config: ModelConfig,
    params: Params,
    images: Shaped[Array, "batch height width channel"],
    tokens: Int[Array, "batch token"],
    noise: Float[Array, "step batch latent"],
    dtype: DTypeLike = jnp.float32,
    *,
    fast: Fast = True,
    kernels: Kernels | None = None,
    layout: Layout | None = None,
) -> Trace:
    """Encodes and reconstructs `images`, and returns the losses and the outputs of every step.

    Args:
        config: The model's architecture.
        params: Its weights.
        images: Floats in [0, 1], or uint8 as `Examples.take` returns them.
        tokens: The captions' token indices, padded with `PAD`.
        noise: Standard normal, as from `latent_noise`. Zeros select each posterior's mean.
        dtype: The dtype of matmul operands.
        fast: False for forward mode and for derivatives of higher order.
        kernels: `triton` for fused kernels on an NVIDIA GPU, or `xla`, the default.
        layout: For a model with a layout network, the true layouts, which replace its prediction.

    Example:
        >>> config = ModelConfig(vocabulary=5, height=8, width=8, hidden=16, steps=3)
        >>> params = draw.init_params(config, jax.random.key(0))
        >>> noise = latent_noise(config, jax.random.key(1), jnp.arange(1))
        >>> trace = infer(config, params, jnp.zeros((1, 8, 8, 1)), jnp.array([[1, 2]]), noise)
        >>> trace.kl.shape, trace.attention.shape
        ((1, 3), (1, 3, 2))
    """
    images = scale_images(images)
    ops, params, images, noise = _cast_inputs(config, dtype, fast, kernels, params, images, noise)
    params, noise = _pad_inputs(ops, params, noise)
    trace = loops.infer_trace(ops, params, images, jnp.asarray(tokens), noise, layout)
    return padding.unpad_trace(trace, config)


def bound(
    config: ModelConfig,
    params: Params,
    images: Shaped[Array, "batch height width channel"],
    tokens: Int[Array, "batch token"],
    noise: Float[Array, "step batch latent"],
    dtype: DTypeLike = jnp.float32,
    *,
    fast: Fast = True,
    kernels: Kernels | None = None,
) -> Bound:
    """Returns the terms of each image's ELBO in nats. Takes the arguments of `infer`."""
    return infer(config, params, images, tokens, noise, dtype, fast=fast, kernels=kernels).bound


def score_layouts(
    config: ModelConfig,
    params: Params,
    tokens: Int[Array, "batch token"],
    layout: Layout,
    dtype: DTypeLike = jnp.float32,
    *,
    fast: Fast = True,
    kernels: Kernels | None = None,
) -> Float[Array, " batch"]:
    """Returns −log p(layout | caption) in nats, for a model with a layout network."""
    ops, params = _cast_inputs(config, dtype, fast, kernels, params)
    return compute_layout_loss(ops, params, jnp.asarray(tokens), layout)


def generate_layouts(
    config: ModelConfig, params: Params, tokens: Int[Array, "batch token"], dtype: DTypeLike
) -> LayoutPrediction:
    """Returns the distribution over layouts, of which `generate` draws the most probable."""
    ops, params = _cast_inputs(config, dtype, True, "xla", params)
    return predict_layout(ops, params, jnp.asarray(tokens))


def generate(
    config: ModelConfig,
    params: Params,
    tokens: Int[Array, "batch token"],
    noise: Float[Array, "step batch latent"],
    dtype: DTypeLike = jnp.float32,
    *,
    fast: Fast = True,
    kernels: Kernels | None = None,
) -> Strokes:
    """Samples from the prior, and returns the strokes for `paint` or `replay`.

    The arguments are those of `infer`. Scaling `noise` sets the temperature.
    """
    ops, params, noise = _cast_inputs(config, dtype, fast, kernels, params, noise)
    params, noise = _pad_inputs(ops, params, noise)
    return loops.generate_strokes(ops, params, jnp.asarray(tokens), noise)


def generate_from(
    config: ModelConfig,
    params: Params,
    tokens: Int[Array, "batch token"],
    latents: Float[Array, "batch step latent"],
    dtype: DTypeLike = jnp.float32,
    *,
    fast: Fast = True,
) -> Strokes:
    """Runs `generate` on given `latents`, such as a `Trace`'s or an interpolation of two."""
    ops, params, latents = _cast_inputs(config, dtype, fast, "xla", params, latents)
    params, latents = _pad_inputs(ops, params, latents.swapaxes(0, 1))
    return loops.generate_strokes(ops, params, jnp.asarray(tokens), latents, lambda _, z: z)


def paint(
    config: ModelConfig,
    params: Params,
    strokes: Strokes,
    dtype: DTypeLike | None = None,
    *,
    fast: Fast = True,
) -> Float[Array, "batch height width channel"]:
    """Returns the final images, in [0, 1], by writing all strokes on the initial canvas at once.

    Args:
        config: The model's architecture.
        params: Its weights.
        strokes: From `generate`, `generate_from` or a `Trace`.
        dtype: The dtype of matmul operands; by default, that of `strokes`.
        fast: False for forward mode and for derivatives of higher order.
    """
    dtype = dtype or strokes.patches.dtype
    logits = params["canvas"]["logits"]
    ops, canvas, *written = _cast_inputs(config, dtype, fast, "xla", logits, *strokes[:2])
    return compute_mean_image(config, canvas[None] + ops.to_images(ops.write_patches(*written)))


def replay(
    config: ModelConfig, params: Params, strokes: Strokes
) -> Float[Array, "batch step height width channel"]:
    """Returns the image after each step, in [0, 1]. The last is the result of `paint`."""
    write = Primitives(config, strokes.patches.dtype).write_patches
    updates = jax.vmap(write, 1, 1)(strokes.windows, strokes.patches)
    return compute_mean_image(config, params["canvas"]["logits"][None, None] + updates.mT.cumsum(1))
