"""Checks the cells that a model predicts for a caption against the grammar's parses of it.

A model trains only on possible scenes, so it gives an impossible caption a plausible layout too.
"""

from collections.abc import Iterator, Sequence

from lexdraw.draw.data.arrangements import Arrangement, Cell
from lexdraw.draw.data.grammar import UNSUPPORTED_RULE, get_position_key
from lexdraw.draw.data.optional_text import remove_optional_text
from lexdraw.draw.data.position_phrases import find_phrase_problem
from lexdraw.draw.data.scene_grammar import SceneGrammar
from lexdraw.draw.data.scene_parsing import CaptionParser, Parse, find_phrases


def find_position_problem(
    scenes: SceneGrammar, tokens: Sequence[str], cells: Sequence[Cell]
) -> str | None:
    """Returns why `cells`, in order of first mention, do not follow from `tokens`, or None."""
    if len(set(cells)) < len(cells):
        return "two digits in one position"
    if phrase := find_unsupported_phrase(scenes, tokens):
        return f"the unsupported phrase {phrase!r}"
    problem = None
    for arrangement, parse in _iter_parses(scenes, "".join(tokens), len(cells)):
        if len(arrangement.digits) == len(cells) and _is_satisfied(arrangement, parse, cells):
            return None
        problem = "no layout on its 3×3 grid that has all the digits and positions"
    return problem or find_phrase_problem(scenes, tokens, cells)


def find_unsupported_phrase(scenes: SceneGrammar, tokens: Sequence[str]) -> str | None:
    """Returns the first match of a language's rule `unsupported` in `tokens`, or None."""
    for grammar in scenes.languages.values():
        if UNSUPPORTED_RULE in grammar.rules:
            for span, _ in find_phrases(grammar, tokens, UNSUPPORTED_RULE):
                return "".join(tokens[index] for index in span)
    return None


def _iter_parses(
    scenes: SceneGrammar, caption: str, likely_count: int
) -> Iterator[tuple[Arrangement, Parse]]:
    """Yields the parses in which each digit has one value, those of `likely_count` digits first."""
    counts = {name: len(item.digits) for name, item in scenes.arrangements.items()}
    reductions = (remove_optional_text(rules, tuple(counts)) for rules in scenes.languages.values())
    parsers = [CaptionParser(grammar, caption, skipped=text) for grammar, text in reductions]
    for name in sorted(counts, key=lambda name: counts[name] != likely_count):
        for parse in (p for parser in parsers for p in parser.list_parses(name, counts[name])):
            if len({(s.digits[0], s.key) for s in parse if s.builtin == "digit"}) == counts[name]:
                yield scenes.arrangements[name], parse


def _is_satisfied(arrangement: Arrangement, parse: Parse, cells: Sequence[Cell]) -> bool:
    mention_order = dict.fromkeys(s.digits[0] for s in parse if s.builtin == "digit")
    digit_cells = [cell for _, cell in sorted(zip(mention_order, cells))]
    return arrangement.allows_cells(digit_cells) and all(
        key == get_position_key(builtin, [digit_cells[digit] for digit in digits])
        for builtin, digits, key in parse
        if builtin != "digit"
    )
