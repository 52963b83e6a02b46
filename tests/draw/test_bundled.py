import dataclasses
import re

import numpy as np
import pytest
from scipy import ndimage, spatial

from lexdraw import UserError, draw
from lexdraw.draw.caption_checks import encode_captions, find_refusal_reasons
from lexdraw.draw.data.digits import load_digits
from tests.draw.tiny import make_random_model


def centre_image(image):
    shift = np.array(image.shape) / 2 - ndimage.center_of_mass(image)
    return ndimage.shift(image, shift, order=1).ravel()


@pytest.fixture(scope="module")
def classify_digits():
    """An independent classifier: the nearest bundled digit, after centring both."""
    digits = load_digits("bundled")[0]
    references = [centre_image(np.pad(image / 255, 2)) for image in digits.images[:1500]]

    def classify_cell(images, cell):
        crops = images[:, 14 * cell[0] :, 14 * cell[1] :][:, :32, :32, 0]
        distances = spatial.distance.cdist([centre_image(crop) for crop in crops], references)
        return digits.labels[distances.argmin(1)]

    return classify_cell


@pytest.mark.parametrize(
    ("name", "caption", "digits"),
    [
        ("words", "数字３が画像の左上にある。", {(0, 0): 3}),
        ("characters", "すうじなながすうじぜろのしたにある", {(2, 1): 7, (0, 1): 0}),
        ("english", "The digit 6 is on the left of the digit 1", {(1, 0): 6, (1, 2): 1}),
        ("english", "the digit 3 is at the top left of the image", {(0, 0): 3}),
        ("english", "a 3 in the top left", {(0, 0): 3}),
        ("english", "Seven at the upper right", {(0, 2): 7}),
        ("english", "a four in the middle", {(1, 1): 4}),
        ("english", "draw a zero above a 1", {(0, 1): 0, (2, 1): 1}),
        ("scenes", "画像の右下に数字7がある", {(2, 2): 7}),
        ("scenes", "左上に3", {(0, 0): 3}),
        ("scenes", "にのしたにいちをかいてください", {(0, 1): 2, (2, 1): 1}),
        ("scenes", "a 4 in the top left and a 9 in the bottom right", {(0, 0): 4, (2, 2): 9}),
        ("scenes", "左上に六、右上に〇、下に一", {(0, 0): 6, (0, 2): 0, (2, 1): 1}),
        ("scenes", "下から4、7", {(2, 1): 4, (0, 1): 7}),
        ("scenes", "6 on the left at the top", {(0, 0): 6}),
        ("scenes", "6 above 1, and 7 right of the 1", {(0, 0): 6, (2, 0): 1, (2, 2): 7}),
    ],
)
def test_bundled_model_draws_captioned_digits(name, caption, digits, classify_digits):
    images = draw.sample(draw.load_model(name), caption, 16)[0]
    for cell, digit in digits.items():
        assert (classify_digits(images, cell) == digit).mean() > 0.7


def test_units_of_scenes_model_are_its_digits():
    assert draw.find_units(draw.load_model("scenes"), "a four left of 9") == [["four", "9"]]


def test_reconstruct_accepts_caption_that_sample_refuses():
    images = draw.reconstruct(draw.load_model("scenes"), np.zeros((1, 60, 60, 1)), "the top left")
    assert images.max() < 0.1


def test_work_directory_takes_precedence_over_bundled_model(untrained_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    untrained_model.save("words/model.safetensors")
    assert draw.load_model("words").config == untrained_model.config
    assert draw.load_model().config.hidden == 300


def test_held_out_combination_logs_warning(notices):
    model = make_random_model(draw.digit_scenes("english", "bundled", (1, 0, 0)))
    held_out = "The digit 3 is at the top left of the image"
    encode_captions(dataclasses.replace(model, record={"hold_out": False}), held_out)
    assert notices() == ""
    encode_captions(model, [held_out, held_out.replace("3", "4")])
    assert "never saw" in notices() and "digit 3" in notices() and "digit 4" not in notices()


@pytest.mark.parametrize(
    ("captions", "name"),
    [
        ("数字3が画像の左上にある", "words"),
        ("すうじさんががぞうのみぎうえにある", "characters"),
        ("左上に3", "scenes"),
        ("画像の右下に数字7がある", "scenes"),
        ("さんががぞうのひだりしたにある", "scenes"),
        (["数字3が画像の左上にある", "すうじさんががぞうのみぎうえにある"], "scenes"),
        ("a tiger in the top left", "scenes"),
    ],
)
def test_model_for_selects_model_that_can_draw(captions, name):
    assert draw.model_for(captions).vocabulary == draw.load_model(name).vocabulary


@pytest.mark.parametrize(
    ("name", "caption", "reason", "suggestion"),
    [
        ("scenes", "a red five", "never saw 'red'", "a five"),
        ("scenes", "five in the red centre", "never saw 'red'", "a 5 in the centre"),
        ("scenes", "a 3 at the botom", "never saw 'botom'", "a 3 at the bottom"),
        ("scenes", "左上に赤い3", "never saw '赤'", "左上に3"),
        ("scenes", "in the top left", "finds no digit", "a 9 in the top left"),
        ("scenes", "1 top, 2 left, 3 right, 4 bottom", "at most 3", "1 top, 2 left, 3 right"),
        ("scenes", "a 3 at the top and a 5 at the top", "position", "a 3 at the top"),
        ("words", "数字3が画像の中央にある", "never saw '中央'", "数字3が画像の左にある"),
    ],
)
def test_refusal_suggests_captions_that_work(name, caption, reason, suggestion):
    model = draw.load_model(name)
    with pytest.raises(UserError, match=reason) as error:
        draw.sample(model, caption)
    suggestions = re.findall("'(.*?)'", str(error.value).partition("that work are")[2])
    assert len(suggestions) == 3 and suggestion in suggestions
    assert find_refusal_reasons(model, suggestions) == [None] * 3
