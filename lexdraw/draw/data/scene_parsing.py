"""Parses a caption with a language's rules, to find what it states about each digit."""

import functools
import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lexdraw.draw.data.grammar import Grammar, normalize_literal, parse_slot
from lexdraw.draw.data.phrasings import Phrasing
from lexdraw.draw.data.vocabulary import normalize_characters


class Statement(NamedTuple):
    """A matched built-in slot: its name, the indices of its digits, and the key of its phrase."""

    builtin: str
    digits: tuple[int, ...]
    key: str


Parse = tuple[Statement, ...]
"""Statements, in the order of the caption."""
_Match = tuple[int, Parse]  # with its end offset


class CaptionParser:
    """Parses one caption, without regard to spaces.

    Args:
        grammar: The rules.
        caption: The text.
        skipped: Normalised text that may occur before or after any literal of the rules.
    """

    def __init__(self, grammar: Grammar, caption: str, skipped: Collection[str] = ()) -> None:
        self._grammar, self._text = grammar, normalize_characters(caption)
        self._skipped = [text for text in skipped if text in self._text]
        self._skip_text = functools.cache(self._find_offsets_after_skips)
        self._match_builtin = functools.cache(self._find_builtin_matches)
        self._match_slot = functools.cache(self._find_slot_matches)

    def list_parses(self, name: str, digit_count: int) -> list[Parse]:
        """Returns each way in which the rule `name` expands to the caption."""
        matches = self._match_slot(name, tuple(range(digit_count)), 0)
        return [parse for end, parse in matches if len(self._text) in self._skip_text(end)]

    def list_matches(self, name: str, start: int) -> set[_Match]:
        """Returns each match of the slot `name` for one digit, from the offset `start`."""
        return self._match_slot(name, (0,), start)

    def _find_offsets_after_skips(self, start: int) -> set[int]:
        offsets, frontier = {start}, {start}
        while frontier:
            pairs = itertools.product(self._skipped, frontier)
            frontier = {i + len(text) for text, i in pairs if self._text.startswith(text, i)}
            frontier -= offsets
            offsets |= frontier
        return offsets

    def _match_text(self, literal: str, start: int) -> set[int]:
        prefix = normalize_literal(literal)
        return {start + len(prefix)} if self._text.startswith(prefix, start) else set()

    def _find_builtin_matches(self, builtin: str, start: int) -> list[tuple[int, str]]:
        return [
            (end, key)
            for key, phrasing, regex in _compile_builtin(self._grammar, builtin)
            if regex.match(self._text, start)  # a fast test, which finds only one of the ends
            for end in phrasing.find_ends(self._match_text, start)
        ]

    def _find_slot_matches(self, name: str, digits: tuple[int, ...], start: int) -> set[_Match]:
        if name in self._grammar.builtins:
            return {
                (end, (Statement(name, digits, key),))
                for offset in self._skip_text(start)
                for end, key in self._match_builtin(name, offset)
            }

        def extend_match(literal: str, match: _Match) -> set[_Match]:
            offset, parse = match
            if slot := parse_slot(literal):
                suffixes = self._match_slot(slot.name, slot.bind_digits(digits), offset)
                return {(end, parse + suffix) for end, suffix in suffixes}
            starts = self._skip_text(offset)
            return {(end, parse) for i in starts for end in self._match_text(literal, i)}

        return self._grammar.rules[name].find_ends(extend_match, (start, ()))


def find_phrases(grammar: Grammar, tokens: Sequence[str], name: str) -> list[tuple[range, Parse]]:
    """Returns the token indices and the parse of each match of the slot `name` in `tokens`."""
    parser = CaptionParser(grammar, "".join(tokens))
    offsets = [0, *itertools.accumulate(len(normalize_literal(token)) for token in tokens)]
    return [
        (range(index, offsets.index(end)), parse)
        for index, start in enumerate(offsets[:-1])
        for end, parse in parser.list_matches(name, start)
        if end in offsets
    ]


@functools.lru_cache(64)
def _compile_builtin(grammar: Grammar, builtin: str) -> list[tuple[str, Phrasing, re.Pattern[str]]]:
    items = grammar.builtins[builtin].items()
    return [(key, p, re.compile(p.to_regex(normalize_literal))) for key, p in items]
