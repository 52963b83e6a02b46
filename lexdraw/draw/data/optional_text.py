"""Reduces a grammar to the text that bears on a scene, so that it parses more phrasings."""

import dataclasses
import functools
from collections.abc import Iterable

from lexdraw.draw.data.grammar import Grammar, normalize_literal, parse_slot
from lexdraw.draw.data.phrasings import Phrasing
from lexdraw.draw.data.vocabulary import split_caption


@functools.lru_cache(16)
def remove_optional_text(grammar: Grammar, roots: tuple[str, ...]) -> tuple[Grammar, set[str]]:
    """Returns the rules that `roots` reach without their optional text, and that text, normalised.

    It is the fillers, the literals of rules that reach no built-in slot, such as greetings, and
    the words that occur only in those. A digit's or a position's name stays, unless it is a filler.
    """
    has_builtin = _find_rules_with_builtins(grammar, roots)
    literals = collect_literals(grammar.rules[x] for x in has_builtin if not has_builtin[x])
    for builtin in ("digit", "place"):
        literals -= collect_literals(grammar.builtins[builtin].values())
    literals |= {fragment.text for fragment in grammar.filler_fragments}
    texts = set(grammar.iter_texts())
    optional = {normalize_literal(text) for text in literals & texts}
    required = {text for text in texts if normalize_literal(text) not in optional}
    optional |= collect_words(texts) - collect_words(required)

    def is_optional(literal: str) -> bool:
        if slot := parse_slot(literal):
            return slot.name in has_builtin and reduce_rule(slot.name).is_empty
        return normalize_literal(literal) in optional

    @functools.cache
    def reduce_rule(name: str) -> Phrasing:
        return grammar.rules[name].remove_literals(is_optional)

    rules = {name: reduce_rule(name) for name in has_builtin}
    return dataclasses.replace(grammar, rules=rules), optional


def _find_rules_with_builtins(grammar: Grammar, roots: Iterable[str]) -> dict[str, bool]:
    """Returns, for each rule that `roots` reach, whether it reaches a built-in slot."""
    has_builtin: dict[str, bool] = {}

    def visit_rule(name: str) -> bool:
        if name in grammar.builtins:
            return True
        if name not in has_builtin:
            slots = filter(None, map(parse_slot, grammar.rules[name].iter_literals()))
            results = [visit_rule(slot.name) for slot in slots]
            has_builtin[name] = any(results)
        return has_builtin[name]

    for name in roots:
        visit_rule(name)
    return has_builtin


def collect_literals(phrasings: Iterable[Phrasing]) -> set[str]:
    """Returns every literal of `phrasings`."""
    return {text for phrasing in phrasings for text in phrasing.iter_literals()}


def collect_words(texts: Iterable[str]) -> set[str]:
    """Returns every word of `texts`."""
    return {word for text in texts for word in split_caption(text, "words")}
