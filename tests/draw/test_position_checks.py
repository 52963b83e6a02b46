"""Captions whose positions are impossible, incomplete or misread."""

import itertools

import numpy as np
import pytest

from lexdraw import draw
from lexdraw.draw.caption_checks import find_layout_problem, find_refusal_reasons, suggest_captions
from lexdraw.draw.data.arrangements import CELLS
from lexdraw.draw.data.position_checks import find_position_problem
from tests.draw.test_scene_grammar import SOURCE

ENGLISH_PLACES = "top left,top,top right,left,centre,right,bottom left,bottom,bottom right"
JAPANESE_PLACES = "左上,上,右上,左,中央,右,左下,下,右下"
STEPS = [(-1, 0), (1, 0), (0, -1), (0, 1)]


@pytest.fixture(scope="module")
def model():
    return draw.load_model("scenes")


@pytest.mark.parametrize(
    ("template", "places", "relations"),
    [
        ("a 3 in the {} and a 5 {} it", ENGLISH_PLACES, "above,below,left of,right of"),
        ("hi, just put 3 at the {}, then 5 {} the 3", ENGLISH_PLACES, "over,under,before,after"),
        ("{}に3、その{}に5", JAPANESE_PLACES, "上,下,左,右"),
        ("えっと、{}にある三の{}に五を描いてね", JAPANESE_PLACES, "真上,真下,左隣,右隣"),
    ],
)
def test_relation_is_refused_if_it_leaves_the_grid(model, template, places, relations):
    possible, impossible = [], []
    pairs = itertools.product(enumerate(places.split(",")), zip(relations.split(","), STEPS))
    for (index, place), (relation, (down, right)) in pairs:
        is_on_grid = 0 <= index // 3 + down < 3 and 0 <= index % 3 + right < 3
        (possible if is_on_grid else impossible).append(template.format(place, relation))
    assert len(impossible) == 12 and all(find_refusal_reasons(model, impossible))
    assert find_refusal_reasons(model, possible).count(None) >= 23  # the model may misread one


@pytest.mark.parametrize(
    ("caption", "word"),
    [
        ("3 in the corner", "corner"),
        ("a 3 on the side", "side"),
        ("a 3 in the column", "column"),
        ("隅に3", "隅"),
        ("3 in the top left corner", None),
        ("3 and 5 side by side", None),
        ("3 on the left side of a 5", None),
        ("左上の隅に9", None),
    ],
)
def test_incomplete_position_is_refused(model, caption, word):
    (reason,) = find_refusal_reasons(model, [caption])
    assert (reason is None) == (word is None)
    if word:
        scenes, tokens = model.templates.scene_grammar, model.vocabulary.tokenize(caption)
        problems = {find_position_problem(scenes, tokens, [cell]) for cell in CELLS.values()}
        assert problems == {f"no position for the word {word!r}"}


@pytest.mark.parametrize(
    ("caption", "expected_cells"),
    [
        ("3 up", [(0, 1)]),
        ("3 up and 5 down", [(0, 1), (2, 1)]),
        ("3 on the left at the top", [(0, 0)]),
        ("3 in the bottom row on the right", [(2, 2)]),
        ("3 to the right of the centre", [(1, 2)]),
        ("9 in row 1, column 3", [(0, 2)]),
        ("1 2 3 from right to left", [(1, 2), (1, 1), (1, 0)]),
        ("bottom row: 2 5 1", [(2, 0), (2, 1), (2, 2)]),
        ("3, 1, 4 down the left column", [(0, 0), (1, 0), (2, 0)]),
        ("下から順に1、2、3", [(2, 1), (1, 1), (0, 1)]),
        ("上の段に7、8、9を並べて", [(0, 0), (0, 1), (0, 2)]),
        ("下段右に7", [(2, 2)]),
    ],
)
def test_only_the_described_layout_is_accepted(model, caption, expected_cells):
    scenes, tokens = model.templates.scene_grammar, model.vocabulary.tokenize(caption)
    layouts = itertools.permutations(CELLS.values(), len(expected_cells))
    accepted = [list(x) for x in layouts if not find_position_problem(scenes, tokens, x)]
    assert accepted == [expected_cells]
    assert find_refusal_reasons(model, [caption]) == [None]


@pytest.mark.parametrize(
    "caption",
    [
        "three 8s in a row",
        "8を3つ横に並べて",
        "7 in both the top left and the bottom right",
        "左上と右上に3",
        "a 3 at the top and a 5",
        "1 and 2 side by side at the bottom",
        "左上に3と5",
        "3の斜めに5",
    ],
)
def test_caption_outside_the_arrangements_is_refused(model, caption):
    assert find_refusal_reasons(model, [caption]) != [None]


@pytest.mark.parametrize(
    ("column_probabilities", "expected"),
    [
        ({16: 0.4, 11: 0.25, 44: 0.35}, None),
        ({16: 0.4, 44: 0.3, 49: 0.3}, "no clear position for a digit"),
    ],
)
def test_probability_is_that_of_the_drawn_cell(column_probabilities, expected):
    """Columns 11 and 16 are in the left cell, and 44 and 49 in the right one."""
    probabilities = np.zeros((1, 2, 60))
    probabilities[0, 0, list(column_probabilities)] = list(column_probabilities.values())
    probabilities[0, 1, 30] = 1
    assert find_layout_problem(1, probabilities.argmax(-1), probabilities) == expected


def test_count_is_not_repaired_into_a_digit(model):
    assert not any("three" in text for text in suggest_captions(model, "three 8s in a row"))


@pytest.mark.parametrize(
    ("caption", "cells", "is_accepted"),
    [
        ("3 at top", [(0, 1)], True),
        ("3 at top", [(1, 1)], False),
        ("please 3 please at top please", [(1, 1)], False),
        ("3 left of 5", [(1, 0), (1, 2)], True),
        ("3 left of 5", [(1, 2), (1, 0)], False),
        ("3 left of 5", [(1, 0)], False),
        ("3 left of 5", [(0, 0), (0, 1)], False),  # the pair is not centred
        ("top at 3", [(0, 1)], True),  # this and the next four have no parse
        ("top at 3", [(1, 1)], False),
        ("3 at top at left", [(0, 1)], False),
        ("3 at top 5 at left", [(0, 1), (1, 0)], True),
        ("3 at top 5", [(0, 1), (1, 0)], False),
        ("please " * 500 + "3 at top", [(1, 1)], False),
    ],
)
def test_cells_are_checked_against_a_custom_grammar(caption, cells, is_accepted):
    unreachable_rule = 'unused = "{unused} {undefined}"\nclause = "{digit} {r'
    grammar = draw.Templates(SOURCE.replace('clause = "{digit} {r', unreachable_rule)).scene_grammar
    assert (find_position_problem(grammar, caption.split(), cells) is None) == is_accepted
