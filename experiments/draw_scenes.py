"""A model's accuracy on held-out phrasings of one to three digits, and a figure of its samples.

python -m experiments.draw_scenes --model scenes --out results/scenes
"""

import itertools
import random

import numpy as np
from absl import flags

from experiments import draw_common as common
from lexdraw import draw
from lexdraw.draw.caption_checks import find_refusal_reasons
from lexdraw.draw.data.arrangements import CELLS
from lexdraw.io.tables import format_table, write_table

MODEL = flags.DEFINE_string("model", "scenes", "A model that was trained on a scene grammar.")
COUNT = flags.DEFINE_integer("count", 24_000, "Test scenes. Half have held-out phrasings.")

CAPTIONS = [
    "a 3 in the top left",
    "画像の右下に数字7がある",
    "2 to the left of 9",
    "a 4 in the top left and a 9 in the bottom right",
    "真ん中に五、その下に八を描いてください",
    "please draw one, two and three in a row",
    "ひだりうえにさん、みぎうえにろく、したにぜろ",
    "a 6 above a 1, and a 7 to the right of the 1",
]


def measure_subset(
    model: draw.Model, data: draw.Dataset, classifier: draw.Classifier, rows: np.ndarray
) -> draw.Record:
    """Returns the accuracy, the variety and the refusal rate on the test scenes at `rows`."""
    test = data.test.select(rows)
    subset = draw.Dataset(data.train, data.validation, test, data.vocabulary, data.templates)
    (record,) = draw.evaluate(model, subset, classifier, likelihood=(1, 1)).records
    captions = data.vocabulary.decode(test.tokens[test.caption_of])
    return {
        "scenes": test.size,
        **{name: record[name] for name in ("scene", "scene_low", "scene_high", "real_scene")},
        "share_of_real": record["scene"] / record["real_scene"],
        "variety": record.get("variety"),
        "refused": measure_refusal_rate(model, captions),
    }


def sample_impossible_captions(
    model: draw.Model, language: str, split: str, count: int = 1000
) -> list[str]:
    """Returns captions in the phrasings of `split`, with a relation that leaves the grid."""
    scenes, rng = model.templates.scene_grammar, random.Random(0)
    rules = scenes.languages[language].apply_held_out_rules(split)
    # A list's caption names only its row or column, so it is possible from any first cell.
    arrangements = {
        name: item
        for name, item in scenes.arrangements.items()
        if any(rule.startswith("any of") for rule in item.digits)
    }
    weights = [arrangement.weight for arrangement in arrangements.values()]
    captions: list[str] = []
    while len(captions) < count:
        ((name, arrangement),) = rng.choices(list(arrangements.items()), weights)
        cells = arrangement.propose_cells(rng)
        if set(cells) - set(CELLS.values()):
            fragments = rules.sample_fragments(name, arrangement.sample_values(rng), cells, rng)
            captions.append(" ".join(fragment.text for fragment in fragments))
    return captions


def measure_refusal_rate(model: draw.Model, captions: list[str]) -> float:
    return np.mean([reason is not None for reason in find_refusal_reasons(model, captions)])


def main(_: list[str]) -> None:
    model = draw.load_model(MODEL.value)
    common.save_samples(model, CAPTIONS, "samples.png")
    data = draw.digit_scenes(model.templates, common.DIGITS.value, (0, 0, COUNT.value))
    grammar, classifier = data.templates.scene_grammar, common.load_classifier(data)
    language_indices, is_held_out = grammar.get_source(data.test.caption_of, "test")
    digit_counts = (data.test.layouts.labels != draw.PAD).sum(1)
    subsets = {"training, all languages": ~is_held_out}
    for index, language in enumerate(grammar.languages):
        subsets[f"held out, {language}"] = is_held_out & (language_indices == index)
    records = [
        {"phrasings": name, "digits": count}
        | measure_subset(model, data, classifier, mask & (digit_counts == count))
        for name, mask in subsets.items()
        for count in range(1, grammar.max_digit_count + 1)
    ]
    write_table(common.get_output_path("accuracy.tsv"), records)
    print(format_table(records, "md", ".3f"))

    records = []
    for language, split in itertools.product(grammar.languages, ("train", "test")):
        refused = measure_refusal_rate(model, sample_impossible_captions(model, language, split))
        records.append({"language": language, "phrasings": split, "refused": refused})
    write_table(common.get_output_path("impossible.tsv"), records)
    print(format_table(records, "md", ".3f"))


if __name__ == "__main__":
    common.run_launcher(main)
