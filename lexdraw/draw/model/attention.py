"""The attention that computes each step's context vector from the caption."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int

from lexdraw.draw.model.language import PAD, compute_token_states
from lexdraw.draw.model.primitives import Primitives
from lexdraw.draw.model.weights import Params, get_module_variables

Attended = tuple[Float[Array, "batch state"] | None, Float[Array, "batch token"] | None]
Attend = Callable[[Float[Array, "batch query"]], Attended]
"""Maps a query to the context and the attention weights. Either may be None."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class AdditiveAttention:
    """The paper's `Attend` (Bahdanau et al. 2015). Queries may have a leading step axis.

    Attributes:
        score: Maps a query to token scores, with the keys and the scorer vector bound.
        mix: Maps attention weights to the context, with the token values bound.
        is_real: False on padding.
    """

    score: Callable[[Array], Array]
    mix: Callable[[Array], Array]
    is_real: Bool[Array, "batch token"]

    def __call__(
        self, query: Float[Array, "*step #batch align"]
    ) -> tuple[Float[Array, "*step batch value"], Float[Array, "*step batch token"]]:
        is_real = jax.lax.broadcast_to_rank(self.is_real, query.ndim)
        attention = jax.nn.softmax(jnp.where(is_real, self.score(query), -jnp.inf))
        return self.mix(attention), attention


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FixedContext:
    """An `Attend` that ignores the query, so that every step gets the same context."""

    context: Float[Array, "batch state"] | None
    attention: Float[Array, "batch token"] | None

    def __call__(self, query: Array) -> Attended:
        return self.context, self.attention


def build_attention(ops: Primitives, params: Params, tokens: Int[Array, "batch token"]) -> Attend:
    """Encodes `tokens`, and returns the `Attend` function that `config.conditioning` selects."""
    config = ops.config
    if config.conditioning == "none":
        return FixedContext(None, None)
    states, is_real = compute_token_states(ops, params, tokens), tokens != PAD
    if config.conditioning == "summary":
        forward, backward = jnp.split(states, 2, -1)
        ends = forward[jnp.arange(tokens.shape[0]), is_real.sum(1) - 1], backward[:, 0]
        return FixedContext(jnp.concatenate(ends, -1), None)
    if config.attention is not None:
        variables = get_module_variables(params, "attention")
        return Partial(config.attention.apply, variables, states, is_real)
    return build_additive_attention(ops, params, states, states, is_real)


def build_additive_attention(
    ops: Primitives,
    params: Params,
    states: Float[Array, "batch token state"],
    values: Float[Array, "batch token value"],
    is_real: Bool[Array, "batch token"],
) -> AdditiveAttention:
    """Builds the attention that selects tokens by their `states` and averages their `values`."""
    (keys,) = ops.build_affine(params["keys"])(token=states)
    # With a copy for each example, the gradient is summed over the batch once, not at every step.
    scorer = jnp.broadcast_to(params["scorer"]["vector"], (keys.shape[0], 1, keys.shape[2]))
    score = ops.bind_constants(_score_tokens, keys, scorer)
    return AdditiveAttention(score, ops.bind_constants(average_values, values), is_real)


def _score_tokens(
    keys: Float[Array, "batch token align"],
    scorer: Float[Array, "batch 1 align"],
    query: Float[Array, "*step #batch align"],
) -> Float[Array, "*step batch token"]:
    hidden = jnp.tanh(jax.lax.broadcast_to_rank(keys, query.ndim + 1) + query[..., None, :])
    return (hidden * jax.lax.broadcast_to_rank(scorer, hidden.ndim)).sum(-1)


def average_values(
    values: Float[Array, "batch token value"], attention: Float[Array, "*step batch token"]
) -> Float[Array, "*step batch value"]:
    """Returns the sum of each caption's `values`, weighted by `attention`."""
    if attention.ndim == 2:  # a CPU does not vectorise the gradient of a matrix-vector product
        return (attention[..., None] * values).sum(1)
    return jnp.einsum("...bt,btv->...bv", attention, values, precision="highest")
