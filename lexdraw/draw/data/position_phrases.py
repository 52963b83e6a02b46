"""Checks predicted cells against the separate phrases of a caption that has no parse.

Without a parse, the digit that a phrase describes is unknown. So each phrase must be true of some
digit, and each digit must have some phrase.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

from lexdraw.draw.data.arrangements import Cell
from lexdraw.draw.data.grammar import PAIR_BUILTINS, Grammar, get_position_key
from lexdraw.draw.data.optional_text import collect_literals, collect_words
from lexdraw.draw.data.scene_grammar import SceneGrammar
from lexdraw.draw.data.scene_parsing import find_phrases

# `direction` has the words of `place`, so it would accept "left" for any two digits in a row.
_POSITION_BUILTINS = "place", "row", "column", "relation", "order"


def find_phrase_problem(
    scenes: SceneGrammar, tokens: Sequence[str], cells: Sequence[Cell]
) -> str | None:
    """Returns why the position phrases in `tokens` do not describe `cells`, or None."""
    unmatched_indices: set[int] = set()
    digits: dict[str, set[int]] = collections.defaultdict(set)
    for grammar in scenes.languages.values():
        position_words = _list_position_words(grammar)
        indices = {index for index, token in enumerate(tokens) if token in position_words}
        for span, builtin, key in _iter_position_phrases(grammar, tokens):
            if described := _find_described_digits(builtin, key, cells):
                digits[builtin] |= described
                indices.difference_update(span)
        unmatched_indices |= indices
    if unmatched_indices:
        return f"no position for the word {tokens[min(unmatched_indices)]!r}"
    located = digits["place"] | digits["relation"] | digits["order"]
    located |= digits["row"] & digits["column"]
    if any(digits.values()) and len(located) < len(cells):
        return "a digit without a position"
    return None


def _iter_position_phrases(
    grammar: Grammar, tokens: Sequence[str]
) -> Iterator[tuple[range, str, str]]:
    """Yields the token indices, the slot and the key of each phrase. They may overlap."""
    matches = {name: find_phrases(grammar, tokens, name) for name in _list_builtins(grammar)}
    # Japanese has the same words for both, and a relation follows the digit that it refers to.
    digit_start = min((span.start for span, _ in find_phrases(grammar, tokens, "digit")), default=0)
    leading_places = {span for span, _ in matches["place"] if span.start < digit_start}
    for builtin, phrases in matches.items():
        for span, (statement,) in phrases:
            if builtin != "relation" or span not in leading_places:
                yield span, builtin, statement.key


def _list_builtins(grammar: Grammar) -> list[str]:
    return [name for name in _POSITION_BUILTINS if name in grammar.builtins]


def _find_described_digits(builtin: str, key: str, cells: Sequence[Cell]) -> set[int]:
    """Returns the indices of the digits, or pairs of digits, of which a phrase is true."""
    indices = range(len(cells))
    if builtin == "order":
        groups: list[tuple[int, ...]] = [(index, index - 1) for index in indices[1:]]
    else:
        groups = list(itertools.permutations(indices, 2 if builtin in PAIR_BUILTINS else 1))
    matches = (g for g in groups if get_position_key(builtin, [cells[i] for i in g]) == key)
    return set(itertools.chain.from_iterable(matches))


@functools.lru_cache(16)
def _list_position_words(grammar: Grammar) -> set[str]:
    """Returns the words that are a whole position, such as `top`, or occur only in positions."""
    builtins = _list_builtins(grammar)
    phrasings = [phrasing for name in builtins for phrasing in grammar.builtins[name].values()]
    words = collect_words(collect_literals(phrasings))
    without_positions = dataclasses.replace(grammar, builtins={"digit": grammar.builtins["digit"]})
    shared_words = collect_words(without_positions.iter_texts())
    return {
        word
        for word in words
        if word not in shared_words or any(find_phrases(grammar, [word], x) for x in builtins)
    }
