"""Drawing an image in parts, which makes an object's appearance independent of its position.

The paper's decoder is conditioned on both, and learns each digit separately for each position.
Here each part is drawn from a zero state inside a frame. The language LSTM positions the frame and
selects the tokens to attend to. The decoder receives only those tokens' embeddings (as in Russin et
al. 2019) and cannot write outside the frame, so it has no use for the position.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lexdraw.draw.model.attention import (
    Attend,
    FixedContext,
    average_values,
    build_additive_attention,
    build_attention,
)
from lexdraw.draw.model.language import PAD, compute_token_states, embed_tokens
from lexdraw.draw.model.layout import Layout, compute_true_attention, predict_layout
from lexdraw.draw.model.primitives import Primitives
from lexdraw.draw.model.weights import Params
from lexdraw.draw.model.window import Window

FRAME_REACH = 0.15  # the largest offset of a window's centre from its anchor, in canvas half-sides
FRAME_LOG_SPAN = math.log(0.45)  # of the widest window, relative to the canvas's longer side
FRAME_STRIDE_BIAS = 1.5  # a raw log stride of 0 then gives four fifths of that span
_ANCHOR_GAIN = 4.0  # makes the anchors learn the layout before the latents encode it
_ANCHOR_SPREAD = 0.15  # a diagonal offset between the anchors, which breaks the symmetry of parts
_IDLE_ANCHOR = -10.0  # far outside the canvas, where a part without an object has no effect


class Part(NamedTuple):
    """The conditioning of a run of consecutive steps.

    Attributes:
        attend: Computes each step's context.
        anchor: The centre of the frame that holds the windows, or None if they are unconstrained.
    """

    attend: Attend
    anchor: Float[Array, "batch 2"] | None

    def apply_frame(self, window: Window) -> Window:
        """Constrains a raw window to lie near the anchor and to be no wider than the frame."""
        if self.anchor is None:
            return window
        centre, log_stride, rest = jnp.split(window, [2, 3], -1)
        anchor = jax.lax.broadcast_to_rank(self.anchor, window.ndim)
        centre = anchor + FRAME_REACH * jnp.tanh(centre)
        log_stride = FRAME_LOG_SPAN + jax.nn.log_sigmoid(log_stride + FRAME_STRIDE_BIAS)
        return jnp.concatenate([centre, log_stride, rest], -1)


def build_parts(
    ops: Primitives, params: Params, tokens: Int[Array, "batch token"], layout: Layout | None = None
) -> list[Part]:
    """Encodes `tokens`, and returns the parts. The paper's model is one part without an anchor."""
    if ops.config.layout:
        return _build_layout_parts(ops, params, tokens, layout)
    if not ops.config.parts:
        return [Part(build_attention(ops, params, tokens), None)]
    states, is_real = compute_token_states(ops, params, tokens), tokens != PAD
    embeddings = embed_tokens(ops, params, tokens)
    attend = build_additive_attention(ops, params, states, embeddings, is_real)
    contexts, attentions = attend(params["parts"]["query"][:, None])
    caption = _ANCHOR_GAIN * states.mean(1, where=is_real[..., None])
    anchors = ops.build_affine(params["anchors"])(caption=caption)
    offsets = np.linspace(-_ANCHOR_SPREAD, _ANCHOR_SPREAD, ops.config.parts).tolist()
    return [
        Part(FixedContext(context, attention), anchor + offset)
        for context, attention, anchor, offset in zip(contexts, attentions, anchors, offsets)
    ]


def _build_layout_parts(
    ops: Primitives, params: Params, tokens: Int[Array, "batch token"], layout: Layout | None
) -> list[Part]:
    """Returns a part for each object of `layout`, or without one, of the predicted layout."""
    if layout is None:
        prediction = predict_layout(ops, params, tokens)
        attentions, centres = prediction.attention, prediction.find_likeliest_centres()
    else:
        attentions = compute_true_attention(ops, layout, tokens.shape[1])
        centres = jnp.asarray(layout.centres).swapaxes(0, 1)
    centres = centres.astype(ops.state_dtype)
    contexts = average_values(embed_tokens(ops, params, tokens), attentions)
    extent = np.array([[[ops.config.width + 1, ops.config.height + 1]]], centres.dtype)
    has_object = attentions.sum(-1, keepdims=True) > 0.5
    anchors = jnp.where(has_object, 2 * (centres + 1) / extent - 1, _IDLE_ANCHOR)
    return [
        Part(FixedContext(context, attention), anchor)
        for context, attention, anchor in zip(contexts, attentions, anchors)
    ]
