"""Encodes a user's captions, and refuses those that the model cannot draw."""

import difflib
import logging
import re
from collections.abc import Container, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lexdraw.draw.batching import ReplicatedInputs, ShardedInputs, as_caption_list, run_in_batches
from lexdraw.draw.core import generate_layouts
from lexdraw.draw.data.position_checks import find_position_problem, find_unsupported_phrase
from lexdraw.draw.data.scene_grammar import SceneGrammar
from lexdraw.draw.data.scene_layouts import CANVAS_SIZE, find_grid_lines
from lexdraw.draw.data.vocabulary import normalize_characters, pad_token_rows
from lexdraw.draw.model.config import ModelConfig
from lexdraw.draw.trained import Model
from lexdraw.errors import UserError, format_truncated_list
from lexdraw.runtime.batches import concatenate_batches
from lexdraw.runtime.devices import get_compute_dtype

MIN_CELL_PROBABILITY = 0.5
_SUGGESTION_COUNT = 3
_MAX_REPAIRED_TOKENS = 64
_UNTYPED_SPACE = re.compile(r" (?=[,:;!?]|[^ -~])|(?<=[^ -~]) ")
_log = logging.getLogger(__name__)


def encode_captions(
    model: Model, captions: str | Sequence[str], check_layouts: bool = True
) -> Int[np.ndarray, "row token"]:
    """Returns the token indices of `captions`, and warns of any unlike the training captions.

    With templates, it refuses an unknown token and, if `check_layouts`, an impossible layout.
    """
    texts, templates = as_caption_list(captions), model.templates
    if model.config.conditioning == "none" and not any(texts):
        return np.zeros((len(texts), 1), np.int32)
    if templates is None:
        tokens = model.vocabulary.encode(texts)
        _warn_about(model.vocabulary.unseen(texts), 5, "never saw %s, and reads each as unknown")
        return tokens
    rows, reasons = _check_captions(model, texts, check_layouts)
    for text in texts:
        if reason := reasons.get(text):
            suggestions = ", ".join(map(repr, suggest_captions(model, text)))
            raise UserError(f"{reason}; the nearest captions that work are {suggestions}")
    message = "never saw these combinations in training, and may draw them wrong: %s"
    _warn_about(model.never_saw(texts), 3, message)
    if not _get_layout_grammar(model):
        unmatched = [text for text in rows if not templates.has(text)]
        message = (
            "learned no caption like %s, and may draw it wrong; it learned captions such as %r"
        )
        _warn_about(unmatched, 3, message, templates.captions[0].text)
    return pad_token_rows([rows[text] for text in texts])


def _warn_about(items: Sequence[str], max_items: int, message: str, *args: str) -> None:
    if items:
        listed = format_truncated_list(map(repr, items), max_items)
        _log.warning("the model " + message, listed, *args)


def _get_layout_grammar(model: Model) -> SceneGrammar | None:
    """Returns the grammar whose captions the model's layout network has learned, if any."""
    return model.require_templates().scene_grammar if model.config.layout else None


def find_refusal_reasons(model: Model, captions: Sequence[str]) -> list[str | None]:
    """Returns why a model that was trained on templates cannot draw each caption, or None."""
    _, reasons = _check_captions(model, captions, check_layouts=True)
    return [reasons.get(text) for text in captions]


def _check_captions(
    model: Model, captions: Sequence[str], check_layouts: bool
) -> tuple[dict[str, list[int]], dict[str, str]]:
    """Returns the token indices of each caption with known tokens, and each refusal's reason."""
    indices, rows, reasons = model.vocabulary.token_indices, {}, {}
    words_by_text = {text: model.vocabulary.tokenize(text) for text in dict.fromkeys(captions)}
    for text, words in words_by_text.items():
        if unknown := [word for word in words if word not in indices]:
            reasons[text] = f"the model never saw {unknown[0]!r}, in {text!r}"
        else:
            rows[text] = [indices[word] for word in words]
    if rows and check_layouts and (grammar := _get_layout_grammar(model)):
        tokens = pad_token_rows(list(rows.values()))
        batches = run_in_batches(
            _predict_layout_shard, "layout", model, lambda batch: (None, tokens[batch]), len(tokens)
        )
        for text, count, centres, probabilities in zip(rows, *concatenate_batches(batches)):
            words = words_by_text[text]
            cells = [(row, column) for column, row in find_grid_lines(centres[:count]).tolist()]
            layout_problem = find_layout_problem(count, centres, probabilities)
            if problem := layout_problem or find_position_problem(grammar, words, cells):
                reasons[text] = f"the model finds {problem} in {text!r}"
    return rows, reasons


def _predict_layout_shard(
    config: ModelConfig, _: str, replicated: ReplicatedInputs, shard: ShardedInputs
) -> tuple[
    Int[Array, " batch"], Int[Array, "batch part 2"], Float[Array, "batch part 2 coordinate"]
]:
    """Returns the object counts, the centres that `sample` draws at, and their distributions."""
    layout = generate_layouts(config, replicated.params, shard.tokens, get_compute_dtype())
    centres = layout.find_likeliest_centres().swapaxes(0, 1)
    probabilities = jax.nn.softmax(jnp.stack(layout.centre_logits, -2)).swapaxes(0, 1)
    return layout.is_object.sum(1), centres, probabilities


def find_layout_problem(
    count: int,
    centres: Int[np.ndarray, "part 2"],
    probabilities: Float[np.ndarray, "part 2 coordinate"],
) -> str | None:
    """Returns why the first `count` of `centres` are not in probable cells, or None."""
    if not 1 <= count <= len(centres):
        return f"{count} digits, but draws at most {len(centres)}," if count else "no digit"
    is_in_cell = find_grid_lines(np.arange(CANVAS_SIZE)) == find_grid_lines(centres)[..., None]
    cell_probabilities = probabilities.sum(-1, where=is_in_cell).prod(-1)
    if cell_probabilities[:count].min() < MIN_CELL_PROBABILITY:
        return "no clear position for a digit"
    return None


def suggest_captions(model: Model, caption: str) -> list[str]:
    """Returns captions that `model` can draw: a repair of `caption`, and the most similar ones."""
    templates, vocabulary = model.require_templates(), model.vocabulary
    words = [
        next(iter(difflib.get_close_matches(token, vocabulary.tokens, 1, cutoff=0.8)), token)
        for token in vocabulary.tokenize(caption)[:_MAX_REPAIRED_TOKENS]
    ]
    figures = templates.scene_grammar.figures_by_name if templates.scene_grammar else {}
    query = normalize_characters("".join(figures.get(word, word) for word in words))
    texts = {normalize_characters(item.text): item.text for item in templates.captions}
    nearest = difflib.get_close_matches(query, texts, _SUGGESTION_COUNT, cutoff=0)
    suggestions = [texts[text] for text in nearest]
    grammar = _get_layout_grammar(model)
    if grammar and not find_unsupported_phrase(grammar, words):  # `three 8` would be a 3 and an 8
        known = [word for word in words if word in vocabulary.token_indices and word != "."]
        repairs = [text for text in _list_shortenings(known, figures) if templates.has(text)]
        reasons = find_refusal_reasons(model, repairs)
        suggestions[:0] = [text for text, reason in zip(repairs, reasons) if not reason][:1]
    typed = (_UNTYPED_SPACE.sub("", text.removesuffix(" .")) for text in suggestions)
    return list(dict.fromkeys(typed))[:_SUGGESTION_COUNT]


def _list_shortenings(words: list[str], digit_names: Container[str]) -> list[str]:
    """Returns `words`: whole, without an ending or without one word but a digit, longest first."""
    indices = [index for index, word in enumerate(words) if word not in digit_names]
    shortenings = [words[:index] + words[index + 1 :] for index in indices]
    shortenings += [words[: index + 1] for index in range(len(words))]
    shortenings = [kept for kept in shortenings if kept and kept[0].isalnum()]
    return [" ".join(kept) for kept in sorted(shortenings, key=len, reverse=True)]
