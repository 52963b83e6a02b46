"""Scenes from a grammar: their arrangements, captions, layouts and images."""

import itertools
import random
import re

import numpy as np
import pytest
from scipy import ndimage

from lexdraw import UserError, draw
from lexdraw.draw.data.arrangements import CELL_NAMES, DIRECTION_NAMES, Arrangement
from lexdraw.draw.data.scene_layouts import derive_layouts

NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SOURCE = f"""
[[patterns]]
text = "{{digit}} at {{place}} ."
places = {{ top = "top" }}

[scenes.arrangements]
single = {{ digits = ["placed"] }}
pair = {{ digits = ["free", "any of 1"], distinct = true }}

[scenes.languages.terse]
fillers = "please"
digits = {{ {", ".join(f'{i} = "{i}|{word}"' for i, word in enumerate(NUMBER_WORDS))} }}
places = {{ {", ".join(f'{name} = "{name.replace("_", "")}"' for name in CELL_NAMES)} }}
relations = {{ {", ".join(f'{name} = "{name.replace("_", "")} of"' for name in DIRECTION_NAMES)} }}

[scenes.languages.terse.rules]
single = "{{digit}} at {{place}}"
clause = "{{digit}} {{relation}} {{digit:2}}"
pair = "{{clause:2,1}}"

[scenes.languages.terse.test_rules]
single = "{{place}} {{digit}}|{{digit}} at {{place}}"
clause = "{{relation}} {{digit:2}} {{digit}}"
"""


def parse_caption(words):
    """An independent reader of the captions of `SOURCE`: each digit and its centre, as (x, y)."""
    values = [
        int(word) if word.isdigit() else NUMBER_WORDS.index(word)
        for word in words
        if word.isdigit() or word in NUMBER_WORDS
    ]
    (place,) = (word for word in words if re.search("top|bottom|left|right|centre", word))
    x, y = ("right" in place) - ("left" in place), ("bottom" in place) - ("top" in place)
    centres = [(30 + 14 * x, 30 + 14 * y), (30 - 14 * x, 30 - 14 * y)]
    is_inverted = words[0] == place and len(values) == 2
    return list(zip(values, centres[::-1] if is_inverted else centres))


@pytest.fixture(scope="module")
def data():
    return draw.digit_scenes(draw.Templates(SOURCE), "bundled", (300, 20, 200))


@pytest.mark.parametrize("split", ["train", "test"])
def test_layouts_match_independent_reading_of_captions(data, split):
    examples = getattr(data, split)
    for text, *layout in zip(data.vocabulary.decode(examples.tokens), *examples.layouts):
        words, objects = text.split(), [row for row in zip(*layout) if row[2] != draw.PAD]
        actual = [(label, tuple(centre)) for _, centre, label in objects]
        assert actual == parse_caption([word for word in words if word != "please"])
        assert all(words[i] in (str(label), NUMBER_WORDS[label]) for i, _, label in objects)


def test_digits_lie_within_jitter_of_their_centres(data):
    rows = np.flatnonzero(data.train.layouts.labels[:, 1] == draw.PAD)
    centroids = [ndimage.center_of_mass(image[..., 0])[::-1] for image in data.train.images[rows]]
    errors = np.array(centroids) - data.train.layouts.centres[rows, 0]
    assert 2 < abs(errors).max() < 2.6 and abs(errors.mean(0)).max() < 0.4


def test_held_out_forms_and_fillers_stay_in_their_splits(data):
    def find_matches(examples):
        texts = data.vocabulary.decode(examples.tokens)
        return texts, [data.templates.has(text.replace("please", "")) for text in texts]

    texts, matches = find_matches(data.train)
    assert all(matches) and any("please" in text for text in texts)
    texts, matches = find_matches(data.test)
    assert matches == [True, False] * 100 and not any("please" in text for text in texts)
    assert all(find_matches(data.validation)[1])


@pytest.mark.parametrize(
    ("digits", "expected"),
    [
        (["free"], {((1, 1),)}),
        (["free", "right of 1"], {((1, 0), (1, 2))}),
        (["free", "bottom of 1", "bottom of 2"], {((0, 1), (1, 1), (2, 1))}),
        (["free", "bottom of 1", "right of 2"], {((0, 0), (2, 0), (2, 2))}),
        (["placed", "top_left of 1", "top_left of 2"], {((2, 2), (1, 1), (0, 0))}),
        (["placed", "right of 1", "right of 2"], {((y, 0), (y, 1), (y, 2)) for y in range(3)}),
        (
            ["free", "any of 1"],
            {((y, x), (2 - y, 2 - x)) for y, x in np.ndindex(3, 3) if y * x != 1},
        ),
        (["placed", "placed"], set(itertools.permutations(np.ndindex(3, 3), 2))),
    ],
)
def test_arrangement_samples_exactly_its_cells(digits, expected):
    arrangement, rng = Arrangement(digits), random.Random(0)
    assert {tuple(arrangement.sample_cells(rng)) for _ in range(800)} == expected
    layouts = itertools.permutations(np.ndindex(3, 3), len(digits))
    assert set(filter(arrangement.allows_cells, layouts)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"any of 1"', '"any of 2"', "arrangement pair: digit 2 must be"),
        ('"any of 1"', '"free"', "do not fit"),
        ("distinct = true", "weight = 0", "'weight' must be a positive"),
        ("distinct = true", "colour = 1", "expected 'digits'"),
        ("[scenes.arrangements]", "[scenes]\ncount = 0\n[scenes.arrangements]", "'count' must be"),
        ('fillers = "please"', "filler = 1", "language terse: unknown key 'filler'"),
        ('fillers = "please"', "fillers = 1", "must be a string"),
        (', centre = "centre"', "", "'places' must be a table of"),
        ("{clause:2,1}", "{phrase}", "{phrase}, which is not a rule"),
        ("{clause:2,1}", "{pair}", "contains itself"),
        ("{clause:2,1}", "{clause:3,1}", "has only 2 digits"),
        ("{clause:2,1}", "{clause:2}", "needs two digits"),
        ("{clause:2,1}", "{clause:x}", "is not {name} or {name:2,1}"),
        (
            "[scenes.languages.terse.test_",
            'unsupported = "{digit:2}"\n[scenes.languages.terse.test_',
            "has only 1",
        ),
        ('fillers = "please"', 'rows = { top = "up" }', "'rows' must be a table of top, centre"),
        ('{digit} at {place}"\nclause', '{digit} at {row}"\nclause', "{row}, which is not a rule"),
        ('pair = "{clause:2,1}"', "", "pair has no rule"),
        ("{relation} {digit:2} {digit}", "{relation} {digit:2} is {digit}", "only held-out"),
        ("[[patterns]]", 'tokens = "characters"\n[[patterns]]', "must have words"),
        ("{clause:2,1}", "{digit}", "omits one of its digits"),
        ('"0|zero"', '"big zero"', "each digit must be one token"),
        ("{place} {digit}|", "", "must not match 'rules'"),
    ],
)
def test_invalid_grammar_is_rejected(old, new, message):
    assert old in SOURCE
    with pytest.raises(UserError, match=re.escape(message)):
        draw.digit_scenes(draw.Templates(SOURCE.replace(old, new)), "bundled", (100, 0, 20))


LINE_TABLES = """
rows = { top = "y0", centre = "y1", bottom = "y2" }
columns = { left = "x0", centre = "x1", right = "x2" }
orders = { top = "upward", bottom = "downward", left = "leftward", right = "rightward" }
"""


def test_row_and_column_slots_name_the_cell():
    source = SOURCE.replace('fillers = "please"', LINE_TABLES)
    source = source.replace('single = "{digit} at {place}"', 'single = "{digit} at {row} {column}"')
    grammar = draw.Templates(source).scene_grammar.languages["terse"]
    for y, x in np.ndindex(3, 3):
        fragments = grammar.sample_fragments("single", [7], [(y, x)], random.Random(0))
        assert [fragment.text for fragment in fragments[2:]] == [f"y{y}", f"x{x}"]


def test_order_slot_names_an_axis_direction_and_rejects_a_diagonal():
    source = SOURCE.replace('fillers = "please"', LINE_TABLES)
    source = source.replace('pair = "{clause:2,1}"', 'pair = "{digit} {digit:2} {order:2,1}"')
    grammar, rng = draw.Templates(source).scene_grammar.languages["terse"], random.Random(0)
    assert grammar.sample_fragments("pair", [3, 5], [(2, 1), (0, 1)], rng)[-1].text == "upward"
    with pytest.raises(UserError, match="no phrase for the direction bottom_right"):
        grammar.sample_fragments("pair", [3, 5], [(0, 0), (2, 2)], rng)


@pytest.mark.parametrize("preset", ["words", "characters", "english", "scenes"])
def test_preset_grammar_covers_the_presets_captions(preset):
    scenes = draw.Templates.load("scenes")
    for caption in draw.Templates.load(preset).captions[::7]:
        assert scenes.scene_grammar.has(caption.text), caption.text
        assert not scenes.vocabulary.unseen([caption.text])


@pytest.mark.parametrize("preset", ["words", "phrasings"])
def test_layouts_derived_from_patterns_point_at_their_digits(preset):
    data = draw.digit_scenes(preset, "bundled", (200, 0, 0))
    layouts, captions = derive_layouts(data.train, data.templates, 3), data.templates.captions
    for index, (text, *layout) in enumerate(
        zip(data.vocabulary.decode(data.train.tokens), *layouts)
    ):
        objects = [row for row in zip(*layout) if row[2] != draw.PAD]
        cells = {(label, ((y - 16) // 14, (x - 16) // 14)) for _, (x, y), label in objects}
        assert cells == captions[index % len(captions)].scene
        assert all(text.split()[i] in (str(label), NUMBER_WORDS[label]) for i, _, label in objects)
