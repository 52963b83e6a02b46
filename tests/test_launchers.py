"""Runs each launcher in this process at a tiny size, and recomputes the figures that it reports."""

import collections
import dataclasses
import importlib
import re
import sys

import numpy as np
import pandas as pd
import pytest
from absl import flags
from absl.testing import flagsaver
from PIL import Image
from scipy import spatial, stats

from lexdraw import draw, entail
from tests.draw.tiny import SIZES
from tests.fast_compilation import fast_compilation  # noqa: F401

pytestmark = pytest.mark.usefixtures("fast_compilation")
SPLIT_SIZES = 64, 16, 120


@pytest.fixture
def launch(capsys):
    """Runs a launcher's `main` and returns its stdout. Afterwards, unregisters its absl flags."""

    def run_launcher(name, *arguments):
        loaded_modules = set(sys.modules)
        try:
            with flagsaver.flagsaver():
                module = importlib.import_module(f"experiments.{name}")
                module.main(flags.FLAGS([name, *arguments]))
        finally:  # the next import must define the flags again
            for key in sorted(set(sys.modules) - loaded_modules, reverse=True):
                if re.fullmatch(r"experiments\.(\w+|taxonomy\.\w+)", key):
                    package, _, module_name = key.rpartition(".")
                    delattr(sys.modules[package], module_name)
                    del sys.modules[key]
        return capsys.readouterr().out

    return run_launcher


def get_predicted_index(data):
    """Returns the one caption that the mock classifier predicts: held out, if any test one is."""
    indices = data.test.caption_of % len(data.templates.captions)
    return max(indices, key=lambda index: data.templates.captions[index].held_out)


@pytest.fixture
def launch_draw(launch, monkeypatch, tmp_path):
    """Runs a launcher on tiny data and models, and returns the data that it last generated.

    The classifier predicts a constant, so that every accuracy has a closed form.
    """
    generate, configure, get_recipe = (
        draw.digit_scenes,
        draw.Dataset.model_config,
        draw.Recipe.named,
    )
    datasets = []

    def generate_few_scenes(templates, digits, sizes=None, **options):
        datasets.append(generate(templates, digits, SPLIT_SIZES, **options))
        return datasets[-1]

    def get_tiny_config(data, **overrides):
        sizes = SIZES | {"language": 2}
        return configure(data, **sizes | overrides | {"hidden": 12, "latent": 2, "align": 8})

    def get_short_recipe(*arguments, **options):
        return dataclasses.replace(get_recipe(*arguments, **options), steps=2, batch_size=4)

    def predict_constant(images):
        return np.full(len(images), get_predicted_index(datasets[-1]))

    def run_launcher(name, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(draw, "digit_scenes", generate_few_scenes)
            patch.setattr(draw.Dataset, "model_config", get_tiny_config)
            patch.setattr(draw.Recipe, "named", get_short_recipe)
            patch.setattr(draw, "trained_classifier", lambda *_: predict_constant)
            launch(name, "--digits=bundled", f"--out={tmp_path}", *arguments)
        return datasets[-1]

    return run_launcher


def read_tsv(path):
    return pd.read_csv(path, sep="\t")


def list_test_captions(data):
    """Returns the test examples' captions, and the mock classifier's prediction."""
    captions = data.templates.captions
    test_captions = [captions[index % len(captions)] for index in data.test.caption_of]
    return test_captions, captions[get_predicted_index(data)]


def assert_evaluation_table(path, model, data):
    captions, predicted = list_test_captions(data)
    table = read_tsv(path)
    scene_accuracy = np.mean([caption.scene == predicted.scene for caption in captions])
    np.testing.assert_allclose(table["scene"], scene_accuracy, rtol=1e-3)
    expected = [record["bound"] for record in draw.evaluate(model, data).records]
    np.testing.assert_allclose(table["bound"], expected, rtol=1e-5)


def assert_attention_table(path, model):
    table = read_tsv(path)
    np.testing.assert_allclose(table[["digit", "place", "other"]].sum(axis=1), 1, rtol=1e-4)
    expected = [record["digit"] for record in draw.measure_attention(model)]
    np.testing.assert_allclose(table["digit"], expected, rtol=1e-4)


def assert_figures(directory, names):
    assert sorted(path.stem for path in directory.glob("*.png")) == sorted(names)
    for name in names:
        assert np.asarray(Image.open(directory / f"{name}.png").convert("L")).std() > 10


def test_draw_words(launch_draw, tmp_path):
    data = launch_draw("draw_words", "--seeds=1")
    model = draw.load_model(tmp_path / "model")
    assert_evaluation_table(tmp_path / "table5.tsv", model, data)
    assert_figures(tmp_path, ["figure7", "figure8"])
    embeddings = read_tsv(tmp_path / "embeddings.tsv").set_index("token").filter(regex=r"^e\d")
    np.testing.assert_allclose(embeddings, model.params["embedding"]["table"], atol=1e-4)
    total, target = embeddings.loc["左"] + embeddings.loc["上"], embeddings.loc["左上"]
    cosine = total @ target / np.linalg.norm(total) / np.linalg.norm(target)
    reported = read_tsv(tmp_path / "tables6-7.tsv")["左+上=左上 cosine"].item()
    assert reported == pytest.approx(cosine, abs=1e-3)
    initial = draw.Run(data, model.config, draw.Recipe(1, 1, 0.1)).first_state().params
    start = initial["embedding"]["table"][0]
    change = pd.DataFrame(model.params["embedding"]["table"] - start, embeddings.index)
    (row,) = read_tsv(tmp_path / "embedding-change.tsv").to_dict("records")
    expected_norm = np.linalg.norm(change) / np.linalg.norm(start)
    assert row["relative_norm"] == pytest.approx(expected_norm, rel=1e-3)
    distance = spatial.distance.cosine(change.loc["左"] + change.loc["上"], change.loc["左上"])
    assert row["左+上=左上 cosine"] == pytest.approx(1 - distance, abs=1e-3)


@pytest.mark.slow
def test_draw_characters(launch_draw, tmp_path):
    data = launch_draw("draw_characters")
    for name, language, table, attention_table in [
        ("model", 2, "table4.tsv", "attention.tsv"),
        ("no-lstm", 0, "no-lstm.tsv", "no-lstm-attention.tsv"),
    ]:
        model = draw.load_model(tmp_path / name)
        assert model.config.language == language
        assert_evaluation_table(tmp_path / table, model, data)
        assert_attention_table(tmp_path / attention_table, model)
    assert_figures(tmp_path, [f"figure{number}" for number in range(2, 7)])


@pytest.mark.slow
def test_draw_english(launch_draw, tmp_path):
    data, names = launch_draw("draw_english"), ["align", "summary", "none"]
    for name in names:
        model = draw.load_model(tmp_path / name)
        assert model.config.conditioning == name
        assert_evaluation_table(tmp_path / f"{name}.tsv", model, data)
    assert_figures(tmp_path, names)


@pytest.mark.slow
def test_draw_combinations(launch_draw, tmp_path):
    data = launch_draw("draw_combinations", "--seeds=1", "--pairs=choosing")
    captions, predicted = list_test_captions(data)
    held_out = [caption for caption in captions if caption.held_out]
    scene_accuracy = np.mean([caption.scene == predicted.scene for caption in held_out])
    expected = {"seen": 0, "held_out": scene_accuracy, "reconstructed": scene_accuracy}
    expected["position"] = np.mean([caption.layout == predicted.layout for caption in held_out])
    for name, parts in [("plain", 0), ("parts", 2)]:
        model = draw.load_model(next(tmp_path.glob(f"{name}/*/2.safetensors")))
        assert model.config.parts == parts
        assert_evaluation_table(tmp_path / f"{name}.tsv", model, data)
        row = read_tsv(tmp_path / f"{name}-diagnosis.tsv").iloc[0]
        assert dict(row[list(expected)]) == pytest.approx(expected, rel=1e-3)
    assert_figures(tmp_path, ["curves", "held-out"])


@pytest.mark.slow
def test_draw_word_units(launch_draw, tmp_path):
    data = launch_draw("draw_word_units", "--seeds=1", "--noablations")
    model = draw.load_model(tmp_path / "units")
    assert model.record["settings"]["loss"].startswith("UnitLoss(")
    assert_evaluation_table(tmp_path / "units.tsv", model, data)
    assert_attention_table(tmp_path / "units-attention.tsv", model)
    unit_lists = draw.find_units(model, [caption.text for caption in data.templates.captions])
    counts = collections.Counter(unit for units in unit_lists for unit in units)
    assert list(read_tsv(tmp_path / "lexicon.tsv").itertuples(False)) == counts.most_common()
    assert_figures(tmp_path, ["units"])


@pytest.mark.slow
def test_draw_scenes(launch, tmp_path):
    launch("draw_scenes", "--count=240", "--digits=bundled", f"--out={tmp_path}")
    table = read_tsv(tmp_path / "accuracy.tsv")
    assert table["scenes"].sum() == 240 and list(table["digits"]) == [1, 2, 3] * 3
    np.testing.assert_allclose(table["share_of_real"], table["scene"] / table["real_scene"], 1e-3)
    assert table["scene"].mean() > 0.8 and table["refused"].mean() < 0.1
    assert read_tsv(tmp_path / "impossible.tsv")["refused"].min() > 0.5
    assert_figures(tmp_path, ["samples"])


@pytest.mark.slow
def test_draw_free_captions(launch, tmp_path):
    launch("draw_free_captions", "--count=1", "--digits=bundled", f"--out={tmp_path}")
    totals, captions = (
        read_tsv(tmp_path / "outcomes.tsv").sum(),
        read_tsv(tmp_path / "captions.tsv"),
    )
    assert totals["possible"] + totals["impossible"] == len(captions) == 800
    assert totals["correct"] + totals["refused"] + totals["wrong"] == totals["possible"]
    assert totals["correct"] > 0.85 * totals["possible"] and totals["impossible_drawn"] < 8


@pytest.fixture
def pairs(tmp_path):
    """Every tenth bundled pair, also written to `pairs.tsv` and, with ratings, to `rated.tsv`."""
    sample = entail.read_pairs()
    table = pd.DataFrame({"word1": sample.first, "word2": sample.second, "label": sample.gold})
    table = table[::10].astype({"label": int})
    table.to_csv(tmp_path / "pairs.tsv", sep="\t", index=False)
    table["rating"] = np.arange(len(table)) / 7
    table.drop(columns="label").to_csv(tmp_path / "rated.tsv", sep="\t", index=False)
    return table


def compute_direction_accuracy(scorer, pairs):
    positives = pairs[pairs.label == 1]
    return 100 * np.mean(np.asarray(scorer(list(positives.word1), list(positives.word2))) > 0)


@pytest.mark.slow
def test_entail_table1(launch, pairs, tmp_path):
    sets = ",".join(f"{tmp_path}/{name}.tsv" for name in ("pairs", "pairs", "pairs", "rated"))
    assert "shuffled" in launch("entail_table1", f"--sets={sets}", f"--out={tmp_path}/table.tsv")
    figures = read_tsv(tmp_path / "table.tsv").set_index(["system", "task"])["best"]
    scorer = entail.PictureScorer.of(entail.read_labels())
    expected = compute_direction_accuracy(scorer, pairs)
    assert figures["labels, weighted", "direction"] == pytest.approx(expected, abs=0.01)
    rho = stats.spearmanr(scorer(list(pairs.word1), list(pairs.word2)), pairs.rating).statistic
    assert figures["labels, weighted", "graded"] == pytest.approx(100 * rho, abs=0.01)


def test_entail_halves(launch, pairs, tmp_path):
    output = launch("entail_halves", f"--sets={','.join([f'{tmp_path}/pairs.tsv'] * 3)}")
    lines = output.strip().splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
    figures = pd.DataFrame(rows, columns=header).set_index(["half", "score"])["direction"]
    assert ("0", "spread alone") in figures and ("1", "spread alone") in figures
    scorer = entail.PictureScorer.of(entail.read_labels(), entail.PLAIN)
    expected = compute_direction_accuracy(scorer, pairs)
    assert float(figures["both", "plain, weighted"]) == pytest.approx(expected, abs=0.05)


def test_entail_figure2(launch, tmp_path):
    launch("entail_figure2", f"--out={tmp_path}/figure.png")
    unweighted = dataclasses.replace(entail.read_labels(), weight=None)
    words = ["animal", "carnivore", "tiger"]
    figure = entail.plot_labels(unweighted, words, tmp_path / "expected.png")
    images = [np.asarray(Image.open(tmp_path / name)) for name in ("figure.png", "expected.png")]
    np.testing.assert_array_equal(*images)
    entropies = [float(axes.get_title("left").split()[-2]) for axes in figure.axes]
    assert entropies[0] > entropies[1] > entropies[2]


def test_entail_patterns(launch, tmp_path):
    pytest.importorskip("sudachidict_core", reason="needs the text extra")
    (tmp_path / "text.txt").write_text("トラやワニなどの動物。", encoding="utf-8")
    labels = "hyponym\thypernym\tcorrect\nトラ\t動物\t1\nワニ\t動物\t0\n"
    (tmp_path / "labels.tsv").write_text(labels, encoding="utf-8")
    arguments = f"--text={tmp_path}/text.txt", f"--labels={tmp_path}/labels.tsv"
    assert "| 0.500" in launch("entail_patterns", *arguments)


def test_taxonomy_measure_scores_head_word_control(launch, monkeypatch, tmp_path):
    links = "0\tapple juice\tjuice\n1\tjuice\tfood\n"
    (tmp_path / "food_en.taxo").write_text(links)
    (tmp_path / "counts.tsv").write_text("hyponym\thypernym\tcount\njuice\tfood\t2\n")
    monkeypatch.setattr(entail, "LanguageModelScorer", lambda: None)  # avoids its download
    sources = f"--data={tmp_path}", f"--patterns={tmp_path}/counts.tsv", "--sets=food"
    output = launch("taxonomy.measure", *sources, "--systems=head word,head word with root")
    # Heads find one of two edges, and one of three ancestor pairs. The root adds the rest.
    assert "66.7 / 50.0" in output and "100.0 / 100.0" in output


@pytest.mark.slow
def test_entail_filtered_matches_grid_on_filtered_table(launch, pairs, tmp_path):
    path = tmp_path / "pairs.tsv"
    arguments = f"--sets={path},{path},{path}", "--min_weights=0.01", "--shuffle_count=1"
    whole_set_table = launch("entail_filtered", *arguments).strip().split("\n\n")[-1]
    table = entail.filter_images(entail.read_labels(), 0.01)
    grid = entail.search_grid(table, entail.read_pairs(path))
    assert f"{grid.best('direction').accuracy:.1f}" in whole_set_table
