"""The layout network: its equations, its training, and the judging of its scenes."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from scipy import special, stats

from lexdraw import UserError, draw
from lexdraw.draw import core
from lexdraw.draw.analysis.cells import get_cell_labels
from lexdraw.draw.model.layout import attend_in_order, predict_layout
from lexdraw.draw.model.primitives import Primitives
from lexdraw.draw.training import input_pipeline
from tests.draw.tiny import SIZES, assert_same_weights, jit_unoptimized, make_random_model
from tests.fast_compilation import fast_compilation  # noqa: F401

pytestmark = pytest.mark.usefixtures("fast_compilation")
SETTINGS = {"steps": 3, "language": 3, "layout": 8}


@pytest.fixture(scope="module")
def data():
    return draw.digit_scenes("scenes", "bundled", (16, 4, 80))


@pytest.fixture(scope="module")
def model(data):
    return make_random_model(data, **SETTINGS)


def test_part_attends_to_its_object_in_order():
    is_object = np.random.default_rng(0).random((20, 6)) < 0.4
    attention = np.asarray(attend_in_order(jax.numpy.asarray(is_object), 3))
    for part, row in np.ndindex(3, 20):
        expected = np.flatnonzero(is_object[row])[part : part + 1]
        np.testing.assert_array_equal(np.flatnonzero(attention[part, row]), expected)


def test_uncertain_prediction_gives_one_token_and_one_centre(model, data):
    """A mixture of tokens would draw a random digit, and a mean centre could be in any cell."""
    predict = jit_unoptimized(lambda *args: core.generate_layouts(model.config, *args, np.float32))
    prediction = predict(model.params, data.train.tokens)
    assert abs(prediction.object_logits).min() < 1
    assert set(np.unique(prediction.attention)) == {0, 1}
    logits = np.full((1, 1, 60), -20.0)
    logits[..., [16, 44]] = 0.1, 0
    bimodal = prediction._replace(centre_logits=(logits, logits[..., ::-1]))
    assert bimodal.find_likeliest_centres().tolist() == [[[16, 43]]]


def test_layout_loss_is_negative_log_likelihood(model, data):
    tokens, layout = data.train.tokens, data.train.layouts
    is_object = layout.token_indices.T[..., None] == np.arange(tokens.shape[1])
    ops = Primitives(model.config, np.float32)
    prediction = jit_unoptimized(lambda *arguments: predict_layout(ops, *arguments))(
        model.params, tokens, is_object.astype(np.float32)
    )
    log_pmf = stats.bernoulli.logpmf(is_object.any(0), special.expit(prediction.object_logits))
    expected = -log_pmf.sum(1, where=tokens != draw.PAD)
    for row, part in zip(*np.nonzero(layout.labels != draw.PAD)):
        for logits, centre in zip(prediction.centre_logits, layout.centres[row, part]):
            expected[row] -= special.log_softmax(logits[part, row])[centre]
    actual = jit_unoptimized(lambda p: core.score_layouts(model.config, p, tokens, layout))
    np.testing.assert_allclose(actual(model.params), expected, rtol=1e-3)


def test_prediction_ignores_padding_and_other_rows(model, data):
    predict = jit_unoptimized(
        lambda tokens: jax.numpy.concatenate(
            core.generate_layouts(model.config, model.params, tokens, np.float32).centre_logits, -1
        )
    )
    row = data.train.tokens[3]
    alone = predict(row[None, row != draw.PAD])
    np.testing.assert_allclose(predict(data.train.tokens)[:, 3:4], alone, atol=1e-3)


def test_parts_write_at_true_centres_and_idle_parts_write_nothing(model, data):
    (images, tokens), layout = data.train.take(slice(None)), data.train.layouts
    noise = np.zeros((3, len(images), 2), np.float32)

    @jit_unoptimized
    def infer_canvases(params):
        trace = draw.infer(model.config, params, images, tokens, noise, layout=layout)
        return trace.write_windows, draw.replay(model.config, params, trace.strokes)

    windows, canvases = jax.device_get(infer_canvases(model.params))
    has_object = layout.labels != draw.PAD
    offsets = 61 * (windows[..., :2] + 1) / 2 - 1 - layout.centres
    assert abs(offsets[has_object]).max() < 0.15 * 61 / 2
    np.testing.assert_array_equal(np.diff(canvases, axis=1).any((2, 3, 4)), has_object[:, 1:])


@pytest.mark.slow
def test_streamed_training_matches_resident_and_saves_format_3(data, tmp_path, monkeypatch):
    run = draw.Run(data, data.model_config(**SIZES | SETTINGS), draw.Recipe(30, 8, 0.02))
    statuses = []
    resident = draw.train(run, tmp_path / "resident", report=statuses.append)
    assert statuses[-1].metrics["layout"] < statuses[0].metrics["layout"]
    monkeypatch.setattr(input_pipeline, "get_max_resident_bytes", lambda: 0)
    assert_same_weights(draw.train(run, tmp_path / "streamed").params, resident.params, 1e-3)
    assert json.loads((tmp_path / "resident" / "run.json").read_text())["layout"] == 8
    assert b'\\"format\\": 3' in (tmp_path / "resident" / "model.safetensors").read_bytes()


def test_run_derives_layouts_or_refuses(data, scene_data, tiny_run):
    settings, recipe = SIZES | SETTINGS | {"parts": 3}, draw.Recipe(1, 2, 0.1)
    run = draw.Run(scene_data, scene_data.model_config(**settings), recipe)
    assert run.data.train.layouts.labels.shape == (80, 3)
    with pytest.raises(UserError, match="trains only on digit scenes"):
        draw.Run(tiny_run.data, tiny_run.data.model_config(**settings), recipe)
    with pytest.raises(UserError, match="`parts` must be 3"):
        draw.Run(data, data.model_config(parts=2), recipe)
    with pytest.raises(UserError, match="`layout` requires `parts`"):
        scene_data.model_config(layout=8)


def test_evaluate_scores_every_cell_by_subset(model, data):
    """The mock judge adds a digit to each Japanese scene, and is otherwise right."""
    labels = get_cell_labels(data.test)
    for row in labels[1::2]:
        row[np.argmax(row == 10)] = 4
    evaluation = draw.evaluate(model, data, lambda images: labels, likelihood=(1, 1))
    (record,) = evaluation.records
    assert (record["scene"], record["position"], record["new_phrasing_scene"]) == (0.5, 0.5, 0.5)
    assert [record[f"new_english_{count}_scene"] for count in (1, 2, 3)] == [1, 1, 1]
    assert [record[f"new_japanese_{count}_scene"] for count in (1, 2, 3)] == [0, 0, 0]
    assert evaluation.misses[0].caption == data.vocabulary.decode(data.test.tokens[1:2])[0]
    assert len(evaluation.misses) == 40 and "4 top" in evaluation.misses[0].taken_for
    figure = draw.plot_misses(evaluation.misses)
    texts = [text.get_text() for axes in figure.axes for text in axes.texts]
    assert max(map(len, "\n".join(texts).splitlines())) <= 46 < max(map(len, texts))


def test_bundled_cell_classifier_reads_real_scenes_and_rejects_others(data):
    classify, images = draw.trained_classifier(data.templates, "bundled", "small"), data.test.images
    labels = get_cell_labels(data.test)
    assert (classify(images / 255) == labels).all(1).mean() > 0.85
    assert (classify(images[:, :, ::-1] / 255) == labels).all(1).mean() < 0.2
    assert (classify(np.zeros_like(images[:2], float)) == 10).all()
    without_layouts = dataclasses.replace(data, test=data.test._replace(layouts=None))
    with pytest.raises(UserError, match="no layouts"):
        get_cell_labels(without_layouts.test)
