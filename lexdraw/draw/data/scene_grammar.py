"""The `[scenes]` table of a template file: random scenes, described in several languages."""

import dataclasses
import functools
import itertools
import random
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lexdraw.draw.data.arrangements import Arrangement, Cell
from lexdraw.draw.data.grammar import (
    HELD_OUT_SPLITS,
    UNSUPPORTED_RULE,
    Fragment,
    Grammar,
    normalize_literal,
)
from lexdraw.draw.data.scene_parsing import CaptionParser
from lexdraw.draw.data.vocabulary import Vocabulary
from lexdraw.errors import UserError, prefix_errors

MAX_SCENE_COUNT = 2_000_000  # 7 GB of images
DEFAULT_SCENE_COUNT = 40_000
_MAX_ATTEMPTS = 200


class SceneDigit(NamedTuple):
    """A digit of a scene, and the index of the token that introduces it."""

    token_index: int
    value: int
    cell: Cell


class Scene(NamedTuple):
    """A caption's tokens, and its digits in order of first mention."""

    tokens: list[str]
    digits: list[SceneDigit]


@dataclasses.dataclass(frozen=True, eq=False)
class SceneGrammar:
    """Arrangements of digits, and each language's rules for describing them.

    Attributes:
        count: The default number of training scenes.
    """

    arrangements: Mapping[str, Arrangement]
    languages: Mapping[str, Grammar]
    count: int

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "SceneGrammar":
        """Parses and validates a template file's `scenes`."""
        if unknown := table.keys() - {"arrangements", "languages", "count"}:
            keys = "arrangements, languages and count"
            raise UserError(f"unknown key {min(unknown)!r} in 'scenes'; the keys are {keys}")
        count = table.get("count", DEFAULT_SCENE_COUNT)
        if not (isinstance(count, int) and 0 < count <= MAX_SCENE_COUNT):
            raise UserError(f"'count' must be from 1 to {MAX_SCENE_COUNT:,}, got {count!r}")
        arrangements, languages = {}, {}
        for name, fields in _get_subtables(table, "arrangements").items():
            with prefix_errors(f"arrangement {name}"):
                if "digits" not in fields or fields.keys() - {"digits", "weight", "distinct"}:
                    raise UserError("expected 'digits', and optionally 'weight' and 'distinct'")
                arrangements[name] = Arrangement(**fields)
        for name, fields in _get_subtables(table, "languages").items():
            with prefix_errors(f"language {name}"):
                languages[name] = Grammar.from_table(fields)
                _check_language(languages[name], arrangements)
        return cls(arrangements, languages, count)

    @property
    def max_digit_count(self) -> int:
        """The number of digits in the largest arrangement."""
        return max(len(arrangement.digits) for arrangement in self.arrangements.values())

    @functools.cached_property
    def figures_by_name(self) -> dict[str, str]:
        """The figure for each digit's name in any language, except a name that is a filler too."""
        return {
            name: figure
            for grammar in self.languages.values()
            for figure, names in grammar.builtins["digit"].items()
            for name in names.iter_literals()
            if Fragment(name) not in grammar.filler_fragments
        }

    def iter_texts(self, split: str = "train") -> Iterator[str]:
        """Yields every literal that the captions of `split` may contain."""
        for grammar in self.languages.values():
            yield from grammar.apply_held_out_rules(split).iter_texts()

    def has(self, caption: str) -> bool:
        """Returns whether `caption` has the form of a training caption without fillers."""
        return any(self._matches_rules(grammar, caption) for grammar in self.languages.values())

    def _matches_rules(self, grammar: Grammar, caption: str) -> bool:
        parser = CaptionParser(grammar, caption)
        return any(
            parser.list_parses(name, len(arrangement.digits))
            for name, arrangement in self.arrangements.items()
        )

    def get_source(self, index: Any, split: str) -> tuple[Any, Any]:
        """Returns the language's index and whether the rules are held out, for scene `index`.

        The languages alternate. In the validation and test splits, so do the two kinds of rules.
        """
        turn, language_index = divmod(index, len(self.languages))
        has_rules = all(split in grammar.held_out_rules for grammar in self.languages.values())
        return language_index, (turn % 2 == 1) & has_rules

    def generate_scenes(self, vocabulary: Vocabulary, split: str, seed: int) -> Iterator[Scene]:
        """Yields random scenes of `train`, `validation` or `test`, indefinitely."""
        rng, grammars = random.Random(seed), list(self.languages.values())
        names = list(self.arrangements)
        weights = [arrangement.weight for arrangement in self.arrangements.values()]
        for index in itertools.count():
            language_index, is_held_out = self.get_source(index, split)
            grammar, (name,) = grammars[language_index], rng.choices(names, weights)
            yield self._sample_scene(grammar, name, vocabulary, split, is_held_out, rng)

    def _sample_scene(
        self,
        grammar: Grammar,
        name: str,
        vocabulary: Vocabulary,
        split: str,
        is_held_out: bool,
        rng: random.Random,
    ) -> Scene:
        arrangement = self.arrangements[name]
        values, cells = arrangement.sample_values(rng), arrangement.sample_cells(rng)
        rules = grammar.apply_held_out_rules(split) if is_held_out else grammar
        for _ in range(_MAX_ATTEMPTS):
            fragments = rules.sample_fragments(name, values, cells, rng)
            fragments = grammar.add_noise(fragments, rng) if split == "train" else fragments
            caption = " ".join(fragment.text for fragment in fragments)
            if len({fragment.digit_index for fragment in fragments} - {None}) < len(values):
                raise UserError(f"the caption {caption!r} of {name} omits one of its digits")
            tokens = vocabulary.tokenize(caption)
            token_indices = _find_digit_tokens(fragments, tokens, vocabulary)
            if token_indices and not (is_held_out and self._matches_rules(grammar, caption)):
                digits = [SceneDigit(t, values[i], cells[i]) for i, t in token_indices.items()]
                return Scene(tokens, digits)
        reasons = "each digit must be one token, and a held-out caption must not match 'rules'"
        raise UserError(f"{name} gives no usable {split} caption, such as {caption!r}; {reasons}")


def _find_digit_tokens(
    fragments: list[Fragment], tokens: list[str], vocabulary: Vocabulary
) -> dict[int, int] | None:
    """Returns the token index of each digit's first mention, or None if segmentation splits one."""
    if not all(token in vocabulary.token_indices for token in tokens):
        return None
    starts = itertools.accumulate((len(token) * (token != ".") for token in tokens), initial=0)
    spans = {(start, token): index for index, (start, token) in enumerate(zip(starts, tokens))}
    token_indices: dict[int, int] = {}
    start = 0
    for text, digit_index in fragments:
        text = normalize_literal(text)
        if digit_index is not None:
            if (start, text) not in spans:
                return None
            token_indices.setdefault(digit_index, spans[start, text])
        start += len(text)
    return token_indices


def _get_subtables(table: Mapping[str, Any], key: str) -> dict[str, dict[str, Any]]:
    value = table.get(key)
    if not (isinstance(value, dict) and {*map(type, value.values())} == {dict}):
        raise UserError(f"'scenes.{key}' must hold one or more tables")
    return value


def _check_language(grammar: Grammar, arrangements: Mapping[str, Arrangement]) -> None:
    if UNSUPPORTED_RULE in grammar.rules:
        grammar.check_rule(UNSUPPORTED_RULE, digit_count=1)
    for split in ("train", *HELD_OUT_SPLITS):
        rules = grammar.apply_held_out_rules(split)
        for name, arrangement in arrangements.items():
            if name not in rules.rules:
                raise UserError(f"the arrangement {name} has no rule")
            rules.check_rule(name, len(arrangement.digits))
        if broken := [text for text in rules.iter_texts() if "{" in text or "}" in text]:
            raise UserError(f"{broken[0]!r} has a slot that is not {{name}} or {{name:2,1}}")
