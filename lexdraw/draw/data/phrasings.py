"""A grammar of paraphrases, with choices, `(top|upper)`, and optional parts, `[the]`."""

import dataclasses
import functools
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import methodcaller
from typing import Any

from lexdraw.errors import UserError

_SLOT = re.compile(r"\{(\w*)\}")
_LEXEME = re.compile(r"[()\[\]|]|[^()\[\]|]+")
_LETTER = r"[^\W\d_\u0e00-\uffff]"  # below Thai, scripts put spaces between words
_BRACKET_IN_WORD = re.compile(rf"{_LETTER}[()\[\]]+{_LETTER}")
_PHRASING_KEYS = "phrasings", "held_out_phrasings"
_CLOSING_BRACKETS = {"(": ")", "[": "]"}


@dataclasses.dataclass(frozen=True)
class Phrasing:
    """A choice among `options`, each a sequence of literal strings and nested choices."""

    options: tuple[tuple["str | Phrasing", ...], ...]

    def sample_text(self, rng: random.Random) -> str:
        """Returns a random expansion. Each choice is uniform over its options."""
        parts = (p if isinstance(p, str) else p.sample_text(rng) for p in rng.choice(self.options))
        return " ".join(filter(None, parts))

    def iter_literals(self) -> Iterator[str]:
        """Yields every literal string."""
        for part in (part for option in self.options for part in option):
            yield from [part] if isinstance(part, str) else part.iter_literals()

    @property
    def is_empty(self) -> bool:
        """Whether it has no literal."""
        return not any(self.iter_literals())

    def remove_literals(self, predicate: Callable[[str], bool]) -> "Phrasing":
        """Returns it without the literals that satisfy `predicate`, or repeated options."""

        def reduce_part(part: "str | Phrasing") -> "str | Phrasing | None":
            if isinstance(part, str):
                return None if predicate(part) else part
            reduced = part.remove_literals(predicate)
            return None if reduced.is_empty else reduced

        options = (tuple(filter(None, map(reduce_part, option))) for option in self.options)
        return Phrasing(tuple(dict.fromkeys(options)))

    def measure_length(self, length: Callable[[str], int], reduce: Callable[..., int]) -> int:
        """Returns the `min` or `max`, over all expansions, of the literals' total `length`."""

        def measure_part(part: "str | Phrasing") -> int:
            return length(part) if isinstance(part, str) else part.measure_length(length, reduce)

        return reduce(sum(map(measure_part, option)) for option in self.options)

    def find_ends[S](self, match_literal: Callable[[str, S], set[S]], start: S) -> set[S]:
        """Returns the states, such as offsets, in which a match from the state `start` can end."""
        ends: set[S] = set()
        for option in self.options:
            states = {start}
            for part in option:
                if isinstance(part, str):
                    states = {end for state in states for end in match_literal(part, state)}
                else:
                    states = {end for s in states for end in part.find_ends(match_literal, s)}
                if not states:
                    break
            ends |= states
        return ends

    def to_regex(self, normalize: Callable[[str], str]) -> str:
        """Returns a regex that matches every expansion, with `normalize` applied to literals."""
        options = (
            (
                re.escape(normalize(p)) if isinstance(p, str) else p.to_regex(normalize)
                for p in option
            )
            for option in self.options
        )
        return f"(?:{'|'.join(map(''.join, options))})"


@functools.lru_cache(4096)
def parse_phrasing(text: str) -> Phrasing:
    """Parses `text`. Raises `UserError` if its brackets are unbalanced."""
    lexemes = iter(_LEXEME.findall(text))

    def parse_until(closing: str | None) -> Phrasing:
        options: list[list[str | Phrasing]] = [[]]
        while (lexeme := next(lexemes, None)) != closing:
            if lexeme is None or lexeme in _CLOSING_BRACKETS.values():
                raise UserError(f"unbalanced brackets in {text[:80]!r}")
            if lexeme == "|":
                options.append([])
            elif lexeme in _CLOSING_BRACKETS:
                options[-1].append(parse_until(_CLOSING_BRACKETS[lexeme]))
            elif lexeme.strip():
                options[-1].append(lexeme.strip())
        choice = Phrasing(tuple(map(tuple, options)))
        return Phrasing(((choice,), ())) if closing == "]" else choice

    return parse_until(None)


@dataclasses.dataclass(frozen=True, eq=False)
class Phrasings:
    """The `phrasings` and `held_out_phrasings` of a template file's `patterns`.

    Attributes:
        alternatives: The expansion of each `{name}`, and the synonyms of digit and position names.
        digit_names: The names of 0 to 9.
    """

    patterns: Sequence[Mapping[str, Any]]
    alternatives: Mapping[str, str]
    digit_names: Sequence[str]

    def __bool__(self) -> bool:
        return any(pattern.get(key) for pattern in self.patterns for key in _PHRASING_KEYS)

    def build_phrasing(
        self, pattern_index: int, place: str, *digits: int, held_out: bool
    ) -> Phrasing | None:
        """Returns the phrasing of one caption, or None if its pattern has no phrasings."""
        first, last = (self.digit_names[digits[index]] for index in (0, -1))
        pattern = self.patterns[pattern_index]
        return self._fill_slots(pattern, held_out, digit=[first], other=[last], place=[place])

    def iter_phrasings(self, held_out: bool = False) -> Iterator[Phrasing]:
        """Yields, for each pattern, one phrasing that covers all its digits and positions."""
        for pattern in self.patterns:
            names, places = self.digit_names, list(pattern["places"].values())
            phrasing = self._fill_slots(pattern, held_out, digit=names, other=names, place=places)
            if phrasing:
                yield phrasing

    def list_digit_names(self, value: int) -> set[str]:
        """Returns the case-folded name of the digit `value`, and its synonyms."""
        name = self.digit_names[value]
        synonyms = parse_phrasing(self.alternatives.get(name, "")).iter_literals()
        return {text.casefold() for text in (name, *synonyms)}

    def check_types(self) -> None:
        """Raises `UserError` unless every phrasing and alternative is a string."""
        lists = [pattern.get(key, []) for pattern in self.patterns for key in _PHRASING_KEYS]
        lists.append(list(self.alternatives.values()))
        if not all(isinstance(texts, list) and {*map(type, texts)} <= {str} for texts in lists):
            raise UserError("phrasings must be lists of strings, and alternatives must be strings")

    def check_expansions(self, has_word_tokens: bool) -> None:
        """Raises `UserError` if an expansion omits a digit or the position, or has broken text."""
        names = set(self.digit_names).union(*(p["places"].values() for p in self.patterns))
        for name, text in self.alternatives.items():
            subject = f"the alternative {name} = {text!r}"
            _check_text(subject, text, has_word_tokens)
            if name in names and name.strip() and not parse_phrasing(text).measure_length(len, min):
                raise UserError(f"{subject} can be empty, so a caption would omit {name!r}")
        for pattern in self.patterns:
            required = [slot for slot in ("{digit}", "{other}") if slot in pattern["text"]]
            required += ["{place}"] if len(pattern["places"]) > 1 else []
            for text in (text for key in _PHRASING_KEYS for text in pattern.get(key, [])):
                subject = f"the phrasing {text!r}"
                _check_text(subject, _SLOT.sub(" ", text), has_word_tokens)
                for slot in required:
                    if not parse_phrasing(text).measure_length(methodcaller("count", slot), min):
                        reason = f"{subject} must contain {slot} in every expansion"
                        raise UserError(f"{reason}; write a choice of words as (at|in)")
                if "{other}" in text and "{other}" not in required:
                    raise UserError(f"{subject} has {{other}}, but its pattern has one digit")

    def _fill_slots(
        self, pattern: Mapping[str, Any], held_out: bool, **choices: Sequence[str]
    ) -> Phrasing | None:
        values = dict(self.alternatives)
        for slot, names in choices.items():
            values[slot] = "|".join(self.alternatives.get(name, name) for name in names)
        text = "|".join(pattern.get(_PHRASING_KEYS[held_out], ()))
        if undefined := set(_SLOT.findall(text)) - values.keys():
            raise UserError(f"a phrasing has {{{min(undefined)}}}, which is not in [alternatives]")
        return parse_phrasing(_SLOT.sub(lambda m: f"({values[m[1]]})", text)) if text else None


def _check_text(subject: str, text: str, has_word_tokens: bool) -> None:
    parse_phrasing(text)
    if "{" in text or "}" in text:
        rule = "a {name} is filled only directly in a phrasing, and has only letters, digits and _"
        raise UserError(f"{subject} has braces that would stay in the captions; {rule}")
    if has_word_tokens and (match := _BRACKET_IN_WORD.search(text)):
        remedy = "write whole words, as in (digit|digits)"
        raise UserError(f"{subject} would split a word at {match[0]!r}; {remedy}")
