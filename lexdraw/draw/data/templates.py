"""Template files: caption patterns in any language, and the digit scenes that they describe."""

import dataclasses
import functools
import itertools
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from lexdraw.draw.data.arrangements import CELL_NAMES, CELLS, Cell
from lexdraw.draw.data.grammar import HELD_OUT_SPLITS
from lexdraw.draw.data.phrasings import Phrasings
from lexdraw.draw.data.scene_grammar import SceneGrammar
from lexdraw.draw.data.vocabulary import (
    TokenKind,
    Vocabulary,
    join_unspaced_words,
    normalize_characters,
    split_caption,
)
from lexdraw.errors import UserError, prefix_errors
from lexdraw.io.files import ASSETS, PathLike
from lexdraw.io.reading import read_lines

PRESETS = ("words", "characters", "english", "phrasings", "scenes")

Role = Literal["digit", "place", "other"]
_SLOT_ROLES: dict[str, Role] = {"{digit}": "digit", "{other}": "digit", "{place}": "place"}
_SLOT = re.compile(r"(\{\w*\})")
_DEFAULTS = {
    "tokens": "words",
    "digits": [*"0123456789"],
    "patterns": [],
    "held_out": [],
    "sums": [],
    "model": {},
    "alternatives": {},
    "scenes": {},
}


@dataclasses.dataclass(frozen=True)
class Caption:
    """A pattern with its slots filled.

    Attributes:
        words: Each word and its role.
        digits: Each digit in the image and its grid cell, the caption's subject first.
        template: The index of its pattern and position. Templates are sampled uniformly.
        held_out: Whether it may be reserved for the test split.
        pattern: The index of its pattern.
        place: The text that fills `{place}`.
    """

    words: tuple[tuple[str, Role], ...]
    digits: tuple[tuple[int, Cell], ...]
    template: int
    held_out: bool
    pattern: int = 0
    place: str = ""

    @property
    def text(self) -> str:
        """The words, separated by spaces."""
        return " ".join(word for word, _ in self.words)

    @property
    def scene(self) -> frozenset[tuple[int, Cell]]:
        """The digits and their cells, unordered: equal for "A left of B" and "B right of A"."""
        return frozenset(self.digits)

    @property
    def layout(self) -> frozenset[Cell]:
        """The cells that contain a digit."""
        return frozenset(cell for _, cell in self.digits)


@dataclasses.dataclass(frozen=True)
class Templates:
    """A validated template file, with its captions and vocabulary.

    Attributes:
        source: The file's TOML text.
        name: The prefix of error messages.
        is_stored: Whether the text comes from a model file. Its captions are then not checked for
            quality, so that a model which was trained on broken ones still opens and resumes.
    """

    source: str = dataclasses.field(repr=False)
    name: str = dataclasses.field(default="the templates", compare=False)
    is_stored: bool = dataclasses.field(default=False, compare=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        with prefix_errors(self.name, ValueError, RecursionError):
            _check_document(self._document)
            self._check_captions()

    @classmethod
    def load(
        cls, name: PathLike, *, encoding: str | None = None, stored: "Templates | None" = None
    ) -> "Templates":
        """Loads a preset by name, or a TOML file. Returns `stored` if that has the same text."""
        path = ASSETS / "draw" / f"{name}.toml" if name in PRESETS else Path(name)
        lines = read_lines(path, None if name in PRESETS else encoding, 100_000)
        source = "\n".join(line.rstrip("\r\n") for line in lines)
        return stored if stored and stored.source == source else cls(source, str(name))

    @functools.cached_property
    def _document(self) -> dict[str, Any]:
        return _DEFAULTS | tomllib.loads(self.source)

    @property
    def sums(self) -> list[str]:
        """The word sums that `compose` tests by default."""
        return self._document["sums"]

    @property
    def model(self) -> Mapping[str, Any]:
        """Default `ModelConfig` settings for these captions."""
        return self._document["model"]

    @functools.cached_property
    def captions(self) -> tuple[Caption, ...]:
        """All captions, including the held-out ones."""
        return tuple(_generate_captions(self._document))

    @functools.cached_property
    def phrasings(self) -> Phrasings:
        """The captions' paraphrases."""
        digit_names = [str(name) for name in self._document["digits"]]
        return Phrasings(self._document["patterns"], self._document["alternatives"], digit_names)

    @functools.cached_property
    def scene_grammar(self) -> SceneGrammar | None:
        """The grammar that generates the data instead of `captions`, if the file has one."""
        table = self._document["scenes"]
        return SceneGrammar.from_table(table) if table else None

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary of the captions and of the phrasings that are not held out."""
        kind, texts = self._document["tokens"], [caption.text for caption in self.captions]
        literals = [text for p in self.phrasings.iter_phrasings() for text in p.iter_literals()]
        literals += self.scene_grammar.iter_texts() if self.scene_grammar else ()
        tokens = Vocabulary.of(texts + literals, kind).tokens
        return self.attach_spacing(Vocabulary(tokens, kind, Vocabulary.of(texts, kind).full_stop))

    @functools.cached_property
    def held_out_tokens(self) -> frozenset[tuple[str, ...]]:
        """The tokens of each held-out caption."""
        texts = (caption.text for caption in self.captions if caption.held_out)
        return frozenset(tuple(self.vocabulary.tokenize(text)) for text in texts)

    @functools.cached_property
    def max_token_count(self) -> int:
        """The token count of the longest caption, or of the longest phrasing and a full stop."""
        count_tokens = functools.cache(lambda text: len(split_caption(text, self.vocabulary.kind)))
        lengths = [p.measure_length(count_tokens, max) + 1 for p in self.phrasings.iter_phrasings()]
        return max(lengths + [count_tokens(caption.text) for caption in self.captions])

    def has(self, caption: str) -> bool:
        """Returns whether `caption` is one of `captions`, or a phrasing that is not held out."""
        text, (texts, regexes) = normalize_characters(caption), self._unspaced_forms
        if text in texts or any(regex.fullmatch(text) for regex in regexes):
            return True
        return self.scene_grammar is not None and self.scene_grammar.has(caption)

    @functools.cached_property
    def _unspaced_forms(self) -> tuple[set[str], list[re.Pattern[str]]]:
        regexes = [
            re.compile(p.to_regex(normalize_characters)) for p in self.phrasings.iter_phrasings()
        ]
        return {normalize_characters(caption.text) for caption in self.captions}, regexes

    def attach_spacing(self, vocabulary: Vocabulary) -> Vocabulary:
        """Returns `vocabulary`, made to split a caption into words as these templates do."""
        return dataclasses.replace(vocabulary, normalize_spacing=self._normalize_spacing)

    def _normalize_spacing(self, words: list[str]) -> list[str]:
        """Returns `words` if a template spaces them so, or else with the template's spacing."""
        spacings = self._caption_spacings.get("".join(words), [])
        normalized = spacings[0] if spacings else join_unspaced_words(words)
        if words == normalized or words in spacings:
            return words
        text = _normalize_words(" ".join(words))
        is_phrasing = any(regex.fullmatch(text) for regex in self._spaced_phrasings)
        return words if is_phrasing else list(normalized)

    @functools.cached_property
    def _caption_spacings(self) -> dict[str, list[list[str]]]:
        """The captions' words, with and without a final full stop, by their concatenation."""
        spacings: dict[str, list[list[str]]] = {}
        for caption in self.captions:
            for text in {caption.text, caption.text.removesuffix(" .")}:
                spacings.setdefault(text.replace(" ", ""), []).append(text.split())
        return spacings

    @functools.cached_property
    def _spaced_phrasings(self) -> list[re.Pattern[str]]:
        phrasings = [
            *self.phrasings.iter_phrasings(),
            *self.phrasings.iter_phrasings(held_out=True),
        ]
        return [re.compile(phrasing.to_regex(_normalize_words)) for phrasing in phrasings]

    def _check_captions(self) -> None:
        self.phrasings.check_types()
        kind, held_out = self.vocabulary.kind, list(self.phrasings.iter_phrasings(held_out=True))
        if not self.is_stored:
            self.phrasings.check_expansions(has_word_tokens=kind == "words")
        literals = {text for phrasing in held_out for text in phrasing.iter_literals()}
        if self.scene_grammar:
            literals.update(*map(self.scene_grammar.iter_texts, HELD_OUT_SPLITS))
        if unknown := set(Vocabulary.of(literals, kind).tokens) - set(self.vocabulary.tokens):
            raise UserError(f"only held-out phrasings have {min(unknown)!r}")
        seen = set()
        for text in (caption.text for caption in self.captions):
            if not self.is_stored and re.search(r"[{}\[\]|]", text):
                remedy = "choices and alternatives belong in 'phrasings'"
                raise UserError(f"caption {text!r} contains one of {{ }} [ ] |; {remedy}")
            if (tokens := tuple(split_caption(text, kind))) in seen:
                raise UserError(f"duplicate caption {text!r}; give digits and places unique names")
            seen.add(tokens)
        if all(caption.held_out for caption in self.captions):
            raise UserError("every caption is held out")


def _generate_captions(document: Mapping[str, Any]) -> Iterator[Caption]:
    held_out = {(entry["digit"], CELLS[entry["place"]]) for entry in document["held_out"]}
    patterns = document["patterns"]
    templates = [
        (index, cell_name, place)
        for index, pattern in enumerate(patterns)
        for cell_name, place in pattern["places"].items()
    ]
    for template_index, (pattern_index, cell_name, place) in enumerate(templates):
        (row, column), parts = CELLS[cell_name], _SLOT.split(patterns[pattern_index]["text"])
        cells = [(row, column), (2 - row, 2 - column)] if "{other}" in parts else [(row, column)]
        for digits in itertools.product(range(10), repeat=len(cells)):
            names = [str(document["digits"][digit]) for digit in digits]
            values = {"{digit}": names[0], "{other}": names[-1], "{place}": str(place)}
            words = tuple(
                (word, _SLOT_ROLES.get(part, "other"))
                for part in parts
                for word in split_caption(values.get(part, part), "words")
            )
            scene = tuple(zip(digits, cells))
            is_held_out = not held_out.isdisjoint(scene)  # either digit: a scene has two captions
            yield Caption(words, scene, template_index, is_held_out, pattern_index, place)


def _normalize_words(text: str) -> str:
    """Returns the words of `text`, each followed by a space, without full stops."""
    return "".join(f"{word} " for word in split_caption(text, "words") if word != ".")


def _check_document(document: Mapping[str, Any]) -> None:
    for key, value in document.items():
        if key not in _DEFAULTS:
            raise UserError(f"unknown key {key!r}; the keys are {', '.join(_DEFAULTS)}")
        if type(value) is not type(_DEFAULTS[key]):
            raise UserError(f"{key!r} must be a {type(_DEFAULTS[key]).__name__}, got {value!r}")
    if document["tokens"] not in get_args(TokenKind):
        raise UserError(f"'tokens' must be words or characters, got {document['tokens']!r}")
    if len(document["digits"]) != 10:
        raise UserError(f"'digits' must list ten names, got {len(document['digits'])}")
    if document["scenes"] and (document["tokens"] != "words" or document["held_out"]):
        raise UserError("a file with 'scenes' must have words as 'tokens', and no 'held_out'")
    if not document["patterns"]:
        raise UserError("there is no [[patterns]] table")
    for number, pattern in enumerate(document["patterns"], 1):
        _check_pattern(f"pattern {number}", pattern if isinstance(pattern, dict) else {})
    for entry in document["held_out"]:
        has_digit = isinstance(entry, dict) and entry.get("digit") in range(10)
        if not (has_digit and entry.get("place") in CELL_NAMES):
            expected = f"a digit from 0 to 9 and a place among {', '.join(CELLS)}"
            raise UserError(f"each 'held_out' entry needs {expected}, got {entry}")


def _check_pattern(name: str, pattern: Mapping[str, Any]) -> None:
    text, places = pattern.get("text"), pattern.get("places")
    if not (isinstance(text, str) and isinstance(places, dict) and places):
        raise UserError(f"{name} needs a string 'text' and a table 'places'")
    if not {"{digit}"} <= set(_SLOT.findall(text)) <= _SLOT_ROLES.keys():
        raise UserError(f"{name} must contain {{digit}}, and may contain {{place}} and {{other}}")
    for key, value in places.items():
        if not (key in CELLS and isinstance(value, str)):
            expected = f"strings for any of {', '.join(CELLS)}"
            raise UserError(f"'places' of {name} must have {expected}, got {key} = {value!r}")
    if "centre" in places and "{other}" in text:
        raise UserError(f"{name} cannot put two digits in the centre")
