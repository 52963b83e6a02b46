"""One language's rules for describing a scene of digits.

A rule is a phrasing that may contain slots. `{name}` expands the rule `name` for the same digits,
and `{name:2,1}` for the second and the first of them. Seven slots are built in. `{digit}` is the
first digit's value, and `{place}`, `{row}` and `{column}` name its cell. `{relation}` is its
direction from the second digit, and `{direction}` and `{order}` are that direction in other words.
"""

import dataclasses
import functools
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lexdraw.draw.data.arrangements import (
    AXIS_DIRECTION_NAMES,
    CELL_NAMES,
    DIRECTION_NAMES,
    Cell,
    get_direction_name,
)
from lexdraw.draw.data.phrasings import Phrasing, parse_phrasing
from lexdraw.draw.data.vocabulary import normalize_characters
from lexdraw.errors import UserError

HELD_OUT_SPLITS = "validation", "test"
PAIR_BUILTINS = "relation", "direction", "order"
UNSUPPORTED_RULE = "unsupported"  # phrases of known words for a scene that no arrangement has

_SLOT = re.compile(r"\{(\w+)(?::(\d+(?:,\d+)*))?\}")
_OPTIONAL_BUILTIN_KEYS = {
    "row": ("top", "centre", "bottom"),
    "column": ("left", "centre", "right"),
    "order": AXIS_DIRECTION_NAMES,
}
_DIGIT_NAMES = tuple("0123456789")
_DELETION_RATE = 0.04  # of each filler in a caption
_INSERTION_RATE = 0.45  # the probability of one more filler

normalize_literal = functools.lru_cache(4096)(normalize_characters)


class Fragment(NamedTuple):
    """Consecutive words of a caption, and the index of the digit that they name, if any."""

    text: str
    digit_index: int | None = None


class Slot(NamedTuple):
    """A reference to a rule. `arguments` selects the caller's digits, counted from 1."""

    name: str
    arguments: tuple[int, ...]

    def bind_digits(self, digits: Sequence[int]) -> tuple[int, ...]:
        """Returns the digits that the rule receives from a caller that has `digits`."""
        return tuple([digits[number - 1] for number in self.arguments] or digits)


@functools.lru_cache(4096)
def parse_slot(literal: str) -> Slot | None:
    """Returns the slot that `literal` is, or None for plain text."""
    match = _SLOT.fullmatch(literal)
    return Slot(match[1], tuple(map(int, re.findall(r"\d+", match[2] or "")))) if match else None


def get_position_key(builtin: str, cells: Sequence[Cell]) -> str:
    """Returns the key of the phrase that a position slot has, for digits in `cells`."""
    row, column = cells[0]
    origin = cells[1] if builtin in PAIR_BUILTINS else (1, 1)
    cell = {"row": (row, 1), "column": (1, column)}.get(builtin, (row, column))
    return get_direction_name(cell, origin)


def _parse_rule(name: str, value: Any) -> Phrasing:
    """Parses a string or a list of alternative strings, so that each slot is a whole literal."""
    texts = value if isinstance(value, list) else [value]
    if not (texts and all(isinstance(text, str) for text in texts)):
        raise UserError(f"{name} must be a string or a list of strings, got {value!r}")
    return parse_phrasing(_SLOT.sub(r"(\g<0>)", "|".join(texts)))


def _parse_table(name: str, table: Any, keys: Sequence[str] | None = None) -> dict[str, Phrasing]:
    if not isinstance(table, dict) or (keys and table.keys() != set(keys)):
        raise UserError(f"{name!r} must be a table" + (f" of {', '.join(keys)}" if keys else ""))
    return {key: _parse_rule(f"{name}.{key}", value) for key, value in table.items()}


@dataclasses.dataclass(frozen=True, eq=False)
class Grammar:
    """The rules of one language.

    Attributes:
        rules: Each rule's phrasing. One with the name of an arrangement is a whole caption.
        builtins: For each built-in slot, the phrasing of each digit, cell, line or direction.
        fillers: Words without meaning, which training inserts anywhere and sometimes omits.
        held_out_rules: For `validation` and `test`, replacements for some of `rules`.
    """

    rules: Mapping[str, Phrasing]
    builtins: Mapping[str, Mapping[str, Phrasing]]
    fillers: Phrasing | None
    held_out_rules: Mapping[str, Mapping[str, Phrasing]]

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Grammar":
        """Parses one of a template file's `languages`."""
        held_out_keys = {split: f"{split}_rules" for split in HELD_OUT_SPLITS}
        keys = ["digits", "places", "relations", "rows", "columns", "orders", "rules"]
        keys += ["fillers", *held_out_keys.values()]
        if unknown := table.keys() - keys:
            raise UserError(f"unknown key {min(unknown)!r}; the keys are {', '.join(keys)}")
        places = _parse_table("places", table.get("places"), CELL_NAMES)
        builtins = {
            "digit": _parse_table("digits", table.get("digits"), _DIGIT_NAMES),
            "place": places,
            "relation": _parse_table("relations", table.get("relations"), DIRECTION_NAMES),
            "direction": {name: places[name] for name in DIRECTION_NAMES},
        }
        for builtin, names in _OPTIONAL_BUILTIN_KEYS.items():
            if (key := f"{builtin}s") in table:
                builtins[builtin] = _parse_table(key, table[key], names)
        rules = _parse_table("rules", table.get("rules"))
        fillers = _parse_rule("fillers", table["fillers"]) if "fillers" in table else None
        held_out = {
            split: _parse_table(key, table[key])
            for split, key in held_out_keys.items()
            if key in table
        }
        return cls(rules, builtins, fillers, held_out)

    def apply_held_out_rules(self, split: str) -> "Grammar":
        """Returns the grammar in which the held-out rules of `split` replace the training ones."""
        return dataclasses.replace(self, rules={**self.rules, **self.held_out_rules.get(split, {})})

    def iter_texts(self) -> Iterator[str]:
        """Yields every literal that is not a slot."""
        tables = self.rules, *self.builtins.values()
        phrasings = [phrasing for table in tables for phrasing in table.values()]
        for phrasing in filter(None, [*phrasings, self.fillers]):
            yield from (text for text in phrasing.iter_literals() if not parse_slot(text))

    def check_rule(self, name: str, digit_count: int, callers: tuple[str, ...] = ()) -> None:
        """Raises `UserError` if an expansion has an undefined, recursive or unbound slot."""
        if name in callers:
            raise UserError(f"the rule {name!r} contains itself")
        if name in self.builtins:
            if name in PAIR_BUILTINS and digit_count < 2:
                raise UserError(f"{{{name}}} in the rule {callers[-1]!r} needs two digits")
            return
        if name not in self.rules:
            raise UserError(f"the rule {callers[-1]!r} has {{{name}}}, which is not a rule")
        for slot in filter(None, map(parse_slot, dict.fromkeys(self.rules[name].iter_literals()))):
            if not all(1 <= number <= digit_count for number in slot.arguments):
                raise UserError(f"the rule {name!r} has only {digit_count} digits for {slot.name}")
            self.check_rule(slot.name, len(slot.arguments) or digit_count, (*callers, name))

    def sample_fragments(
        self, name: str, values: Sequence[int], cells: Sequence[Cell], rng: random.Random
    ) -> list[Fragment]:
        """Returns a random expansion of the rule `name`, for digits with `values` in `cells`."""
        fragments: list[Fragment] = []

        def get_key(builtin: str, digits: Sequence[int]) -> str:
            if builtin == "digit":
                return _DIGIT_NAMES[values[digits[0]]]
            return get_position_key(builtin, [cells[digit] for digit in digits])

        def expand_phrasing(phrasing: Phrasing, digits: Sequence[int]) -> None:
            for part in rng.choice(phrasing.options):
                if isinstance(part, Phrasing):
                    expand_phrasing(part, digits)
                elif slot := parse_slot(part):
                    expand_slot(slot.name, slot.bind_digits(digits))
                else:
                    fragments.append(Fragment(part))

        def expand_slot(name: str, digits: Sequence[int]) -> None:
            if name in self.builtins:
                if (key := get_key(name, digits)) not in self.builtins[name]:
                    raise UserError(f"{{{name}}} has no phrase for the direction {key}")
                text = self.builtins[name][key].sample_text(rng)
                fragments.append(Fragment(text, digits[0] if name == "digit" else None))
            else:
                expand_phrasing(self.rules[name], digits)

        expand_slot(name, range(len(values)))
        return fragments

    def add_noise(self, fragments: list[Fragment], rng: random.Random) -> list[Fragment]:
        """Returns `fragments` with some of their fillers deleted, and others inserted."""
        result = [
            fragment
            for fragment in fragments
            if fragment not in self.filler_fragments or rng.random() > _DELETION_RATE
        ]
        while self.fillers and rng.random() < _INSERTION_RATE:
            result.insert(rng.randrange(len(result) + 1), Fragment(self.fillers.sample_text(rng)))
        return result

    @functools.cached_property
    def filler_fragments(self) -> set[Fragment]:
        """Each literal of `fillers`."""
        return set(map(Fragment, self.fillers.iter_literals() if self.fillers else ()))
