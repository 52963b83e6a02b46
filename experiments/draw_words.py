"""Fujiyama and Kobayashi's study of compositionality: figures 7 and 8, and tables 5, 6 and 7.

python -m experiments.draw_words --out results/words
"""

import dataclasses

import jax
import numpy as np

from experiments import draw_common as common
from lexdraw import draw
from lexdraw.io.tables import write_table


def measure_embedding_change(initial: draw.Model, trained: draw.Model) -> draw.Record:
    """Returns the size and the compositionality of what training added to the embeddings."""
    start, end = initial.params["embedding"], trained.params["embedding"]
    change = jax.tree.map(np.subtract, end, start)
    difference = dataclasses.replace(trained, members=({**trained.params, "embedding": change},))
    (record,) = draw.compose(difference, count=1)  # its samples are meaningless
    relative_norm = np.linalg.norm(change["table"]) / np.linalg.norm(start["table"])
    cosines = {name: value for name, value in record.items() if "cosine" in name}
    return {"relative_norm": float(relative_norm)} | cosines


def main(_: list[str]) -> None:
    run = common.build_preset_run("words", seed_count=common.SEEDS.value or 4)
    data, model = run.data, common.train_model(run, "model")
    captions = [caption.text for caption in data.templates.captions[3::11]]
    common.save_samples(model, captions, "figure7.png")
    evaluation = common.report_evaluation(model, data, "table5.tsv")
    draw.plot_misses(evaluation.misses, common.get_output_path("figure8.png"))
    common.report_table("tables6-7.tsv", draw.compose(model))
    write_table(common.get_output_path("embeddings.tsv"), draw.embedding_rows(model))
    initial = run.model(run.first_state())
    changes = map(measure_embedding_change, initial.each_seed(), model.each_seed())
    common.report_table("embedding-change.tsv", list(changes))


if __name__ == "__main__":
    common.run_launcher(main)
