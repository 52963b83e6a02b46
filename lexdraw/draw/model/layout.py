"""The layout network, which finds the objects that a caption names, and the position of each.

Each token is classified as introducing an object or not, and part k attends to the k-th that does.
The parts share all weights, so what is learned from one object holds for a list of them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lexdraw.draw.model.attention import average_values
from lexdraw.draw.model.config import LAYOUT_HEAD_COUNT
from lexdraw.draw.model.language import PAD, compute_token_states, embed_tokens
from lexdraw.draw.model.primitives import Primitives
from lexdraw.draw.model.weights import LAYOUT_BLOCK_COUNT, Params

_BIAS_GAIN = 50.0  # lets the biases quickly rule out the columns and rows that never hold a centre
_MENTION_GAIN = 0.5


class Layout(NamedTuple):
    """The true objects of each caption, in order of first mention. `PAD` marks an absent one.

    Attributes:
        token_indices: The index, in the caption, of the token that introduces the object.
        centres: Its column and row, in pixels from 0.
        labels: Its class, for evaluation. The model does not read it.
    """

    token_indices: Int[Array | np.ndarray, "caption object"]
    centres: Int[Array | np.ndarray, "caption object 2"]
    labels: Int[Array | np.ndarray, "caption object"]


class LayoutPrediction(NamedTuple):
    """A distribution over layouts.

    Attributes:
        object_logits: The log-odds that each token introduces an object.
        is_object: Whether each token more probably does than not. It is false for padding.
        attention: One-hot on the token that introduces each part's object, or zeros without one.
        centre_logits: The logits of each part's column, and of its row.
    """

    object_logits: Float[Array, "batch token"]
    is_object: Bool[Array, "batch token"]
    attention: Float[Array, "part batch token"]
    centre_logits: tuple[Float[Array, "part batch width"], Float[Array, "part batch height"]]

    def find_likeliest_centres(self) -> Int[Array, "part batch 2"]:
        """Returns each part's most probable column and row. A mean could lie between two cells."""
        return jnp.stack([logits.argmax(-1) for logits in self.centre_logits], -1)


@jax.named_scope("layout")
def predict_layout(
    ops: Primitives,
    params: Params,
    tokens: Int[Array, "batch token"],
    attention: Float[Array, "part batch token"] | None = None,
) -> LayoutPrediction:
    """Runs the language encoder and the layout network. A given `attention` replaces its own."""
    states = compute_token_states(ops, params, tokens)
    object_logits = ops.build_affine(params["objects"])(token=states)[0][..., 0]
    is_object = (object_logits > 0) & (tokens != PAD)
    if attention is None:
        # Training has only one-hot attention, and a mixture of embeddings draws a random digit.
        attention = attend_in_order(is_object, ops.config.parts).astype(ops.state_dtype)
    mentions = _attend_to_mentions(embed_tokens(ops, params, tokens), attention, tokens != PAD)
    inputs = {"first": attention, "mentions": mentions}
    inputs = {name: average_values(states, weights) for name, weights in inputs.items()}
    features = ops.build_affine(params["layout_input"])(**inputs)[0]
    features += params["parts"]["order"][:, None]
    for block in range(LAYOUT_BLOCK_COUNT):
        features += _compute_block_update(ops, params, f"layout_{block}", features)
    heads = ({**params[a], "bias": _BIAS_GAIN * params[a]["bias"]} for a in ("columns", "rows"))
    columns, rows = ops.build_affine(*heads)(part=features)
    return LayoutPrediction(object_logits, is_object, attention, (columns, rows))


def _attend_to_mentions(
    embeddings: Float[Array, "batch token width"],
    attention: Float[Array, "part batch token"],
    is_real: Bool[Array, "batch token"],
) -> Float[Array, "part batch token"]:
    """Returns attention on the tokens that resemble each object's, such as "the 5" after "a 5"."""
    objects = average_values(embeddings, attention)
    similarities = jnp.einsum("pbv,btv->pbt", objects, embeddings, precision="highest")
    scores = jnp.where(is_real[None], _MENTION_GAIN * similarities, -jnp.inf)
    return jax.nn.softmax(scores) * attention.sum(-1, keepdims=True)


def _compute_block_update(
    ops: Primitives, params: Params, name: str, features: Float[Array, "part batch layout"]
) -> Float[Array, "part batch layout"]:
    """Applies self-attention among the parts, and then a perceptron with one hidden layer."""
    normalized = _normalize(features)
    projections = ops.build_affine(params[f"{name}_attention"])(part=normalized)
    queries, keys, values = (x.reshape(*x.shape[:2], LAYOUT_HEAD_COUNT, -1) for x in projections)
    scores = (queries[:, None] * keys[None]).sum(-1, keepdims=True) * keys.shape[-1] ** -0.5
    scene = (jax.nn.softmax(scores, axis=1) * values[None]).sum(1).reshape(features.shape)
    gate, hidden = ops.build_affine(params[f"{name}_hidden"])(part=normalized, scene=scene)
    return ops.build_affine(params[f"{name}_output"])(hidden=jax.nn.silu(gate) * hidden)[0]


def _normalize(features: Array) -> Array:
    return features * jax.lax.rsqrt((features**2).mean(-1, keepdims=True) + 1e-6)


def attend_in_order(
    is_object: Bool[Array, "batch token"], part_count: int
) -> Bool[Array, "part batch token"]:
    """Returns whether a token is the k-th of those that introduce an object, for each part k."""
    ranks = jnp.where(is_object, is_object.cumsum(1), 0)
    return ranks[None] == np.arange(1, part_count + 1)[:, None, None]


def compute_true_attention(
    ops: Primitives, layout: Layout, token_count: int
) -> Float[Array, "part batch token"]:
    """Returns one-hot attention on each object's token, and zeros for a part without an object."""
    return jax.nn.one_hot(layout.token_indices.T, token_count, dtype=ops.state_dtype)


def compute_layout_loss(
    ops: Primitives, params: Params, tokens: Int[Array, "batch token"], layout: Layout
) -> Float[Array, " batch"]:
    """Returns −log p(layout | caption), in nats."""
    attention = compute_true_attention(ops, layout, tokens.shape[1])
    prediction = predict_layout(ops, params, tokens, attention)
    is_object: Bool[Array, "batch token"] = attention.any(0)
    signed_logits = jnp.where(is_object, prediction.object_logits, -prediction.object_logits)
    loss = -jax.nn.log_sigmoid(signed_logits).sum(1, where=tokens != PAD)
    for logits, centres in zip(prediction.centre_logits, layout.centres.T):
        targets = jax.nn.one_hot(centres, logits.shape[-1], dtype=logits.dtype)  # zeros for `PAD`
        loss -= (targets * jax.nn.log_softmax(logits)).sum((0, 2))
    return loss
