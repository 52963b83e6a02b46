"""Flags and helpers that the alignDRAW launchers share. Running a launcher again resumes it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import app, flags, logging

from lexdraw import draw
from lexdraw.draw.model.config import PART_SIZES, PART_STEPS
from lexdraw.io.tables import format_table, write_table
from lexdraw.runtime.compilation_cache import enable_compilation_cache

OUT = flags.DEFINE_string("out", "results", "The directory for models, tables and figures.")
DIGITS = flags.DEFINE_string("digits", "mnist", "mnist, bundled, tfds:NAME or an IDX directory.")
RECIPE = flags.DEFINE_enum("recipe", "best", ["best", "quick", "paper"], "The training recipe.")
CLASSIFIER = flags.DEFINE_enum(
    "classifier", None, ["fast", "paper", "small"], "The classifier that evaluates samples."
)
SEEDS = flags.DEFINE_integer("seeds", None, "Models to train at once: 4 of words, 3 small ones.")
EXAMPLES = flags.DEFINE_integer("examples", 192_000, "Training examples for each small model.")


def run_launcher(main: Callable[[list[str]], None]) -> None:
    """Enables the compilation cache, parses the flags and calls `main`."""
    enable_compilation_cache()
    app.run(main)


def get_output_path(name: str) -> Path:
    return Path(OUT.value, name)


def train_model(run: draw.Run, name: str) -> draw.Model:
    """Trains `run` in the work directory `name` under `--out`."""

    def log_status(status: draw.Status) -> None:
        logging.log_every_n_seconds(logging.INFO, "%s", 30, status)

    return draw.train(run, get_output_path(name), report=log_status)


def build_preset_run(
    preset: str, seed_count: int = 1, epochs: int | None = None, **config: Any
) -> draw.Run:
    """Returns a run of `--recipe` on the data of `preset`, with the `config` overrides."""
    data = draw.digit_scenes(preset, DIGITS.value)
    recipe = draw.Recipe.named(RECIPE.value, data, epochs)
    return draw.Run(data, data.model_config(**config), recipe, range(seed_count))


def train_preset(
    preset: str, name: str = "model", **settings: Any
) -> tuple[draw.Dataset, draw.Model]:
    """Returns the data and the trained model of `build_preset_run(preset, **settings)`."""
    run = build_preset_run(preset, **settings)
    return run.data, train_model(run, name)


def build_small_run(data: draw.Dataset, parts: int, loss: draw.Loss | None = None) -> draw.Run:
    """Returns a run with a sixth of the paper's weights, which a CPU can repeat over seeds."""
    config = data.model_config(**PART_SIZES, steps=2 * PART_STEPS, parts=parts)
    recipe = draw.Recipe.named("quick", data, steps=EXAMPLES.value // 32, learning_rate=4e-3)
    return draw.Run(data, config, recipe, range(SEEDS.value or 3), loss=loss)


def save_samples(model: draw.Model, captions: list[str], name: str) -> None:
    draw.save_samples(model, captions, get_output_path(name), count=8)


def report_table(name: str, records: list[dict[str, Any]]) -> None:
    """Writes each seed's record to the file `name`, and prints their summary."""
    write_table(get_output_path(name), records)
    print(name, format_table(draw.summarise(records), "md", ".3f"), sep="\n")


def load_classifier(data: draw.Dataset) -> draw.Classifier:
    return draw.trained_classifier(data.templates, DIGITS.value, CLASSIFIER.value)


def report_evaluation(model: draw.Model, data: draw.Dataset, name: str) -> draw.Evaluation:
    """Evaluates `model` on the test split, and reports the result as the table `name`."""
    evaluation = draw.evaluate(model, data, load_classifier(data))
    report_table(name, evaluation.records)
    return evaluation
