"""How often a model draws, refuses or misdraws captions that were written without its grammar.

python -m experiments.draw_free_captions --model scenes --out results/free-captions

The captions are model-written and model-labelled. A `layout` lists the nine cells row by row, with
`-` for an empty one, or is `refuse` if no scene of one to three digits fits the caption.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags
from scipy import stats

from experiments import draw_common as common
from lexdraw import draw
from lexdraw.draw.caption_checks import find_refusal_reasons
from lexdraw.io.tables import format_table, write_table

MODEL = flags.DEFINE_string("model", "scenes", "A model that was trained on a scene grammar.")
COUNT = flags.DEFINE_integer("count", 9, "Images for each caption, which vote on each cell.")

CAPTIONS_PATH = Path(__file__).with_suffix(".tsv")
CELL_SYMBOLS = np.array(list("0123456789-"))
REFUSE = "refuse"


def find_drawn_layouts(model: draw.Model, captions: list[str]) -> list[str]:
    """Returns the layout that the classifier finds in each caption's images, or `REFUSE`."""
    reasons = find_refusal_reasons(model, captions)
    accepted = [caption for caption, reason in zip(captions, reasons) if reason is None]
    classifier = draw.trained_classifier(model.templates, common.DIGITS.value, "small")
    images = draw.sample(model, accepted, COUNT.value).reshape(-1, *model.config.image_shape)
    labels = classifier(images).reshape(len(accepted), COUNT.value, -1)
    layouts = dict(zip(accepted, map("".join, CELL_SYMBOLS[stats.mode(labels, axis=1).mode])))
    return [layouts.get(caption, REFUSE) for caption in captions]


def count_outcomes(table: pd.DataFrame) -> draw.Record:
    is_possible, is_drawn = table["layout"] != REFUSE, table["drawn"] != REFUSE
    is_correct = table["drawn"] == table["layout"]
    masks = {
        "possible": is_possible,
        "correct": is_possible & is_correct,
        "refused": is_possible & ~is_drawn,
        "wrong": is_possible & is_drawn & ~is_correct,
        "impossible": ~is_possible,
        "impossible_drawn": ~is_possible & is_drawn,
    }
    return {name: int(mask.sum()) for name, mask in masks.items()}


def main(_: list[str]) -> None:
    table = pd.read_csv(CAPTIONS_PATH, sep="\t", dtype=str)
    table["drawn"] = find_drawn_layouts(draw.load_model(MODEL.value), table["caption"].tolist())
    write_table(common.get_output_path("captions.tsv"), table.to_dict("records"))
    records = [
        {"split": split, "language": language} | count_outcomes(group)
        for (split, language), group in table.groupby(["split", "language"])
    ]
    write_table(common.get_output_path("outcomes.tsv"), records)
    print(format_table(records, "md"))


if __name__ == "__main__":
    common.run_launcher(main)
