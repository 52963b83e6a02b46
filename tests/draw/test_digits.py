"""Digit sources, and the scenes that are generated from them."""

import gzip
import hashlib
import shutil
import struct

import numpy as np
import pytest

from lexdraw import UserError, draw
from lexdraw.draw.data import digits
from lexdraw.io.files import ASSETS


def write_idx(path, array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    path.write_bytes(header + array.astype(np.uint8).tobytes())


@pytest.fixture
def idx_directory(tmp_path):
    """Uniform images with unique grey levels: 1 to 120 for training, and 121 to 240 for testing."""
    for split, first_level in (("train", 1), ("t10k", 121)):
        levels = np.arange(first_level, first_level + 120)
        images = levels[:, None, None] * np.ones((28, 28))
        write_idx(tmp_path / f"{split}-images.idx3-ubyte", images)
        write_idx(tmp_path / f"{split}-labels.idx1-ubyte", levels % 10)
    return tmp_path


@pytest.mark.parametrize("preset", ["words", "english"])
def test_scenes_match_captions_and_splits_are_disjoint(preset, idx_directory):
    data = draw.digit_scenes(preset, idx_directory, sizes=(800, 300, 300))
    captions, splits = data.templates.captions, (data.train, data.validation, data.test)
    jitters = set()
    for split in splits:
        for image, index in zip(split.images[..., 0], split.caption_of):
            for digit, (row, column) in captions[index].digits:
                assert image[14 * row + 16, 14 * column + 16] % 10 == digit
            if len(captions[index].digits) == 1:
                jitters |= set(np.argwhere(image).min(0) - 14 * np.array([row, column]))
    assert jitters == {0, 1, 2, 3, 4}
    train, validation, test = (split.images[split.images > 0] for split in splits)
    assert train.max() < validation.min() and validation.max() <= 120 < test.min()
    template_counts = np.bincount([captions[index].template for index in data.train.caption_of])
    assert template_counts == pytest.approx([100] * 8, abs=35)
    has_held_out = [any(captions[i].held_out for i in split.caption_of) for split in splits]
    assert has_held_out == [False, False, preset == "english"]


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("words", "1c5940a789f83282"),
        ("characters", "5dec7c927d844bc6"),
        ("english", "84f247469d4a7dfd"),
        ("phrasings", "781c65d8d344af96"),
        ("scenes", "c5aeec05f6a1f039"),
        ("shapes", "e5d38e8acd2b4c19"),
    ],
)
def test_generated_data_matches_release(preset, expected):
    """Stored runs resume only if these values do not change."""
    sizes = 500, 2, 2
    is_shapes = preset == "shapes"
    data = draw.coloured_shapes(sizes) if is_shapes else draw.digit_scenes(preset, "bundled", sizes)
    assert data.fingerprint == expected


@pytest.fixture
def mirror(server, monkeypatch, tmp_path):
    """Replaces MNIST's mirrors with two on loopback: a missing one, then the bundled digits."""
    directory, url = server
    shutil.copytree(ASSETS / "draw" / "digits", directory, dirs_exist_ok=True)
    checksums = {
        name: "md5:" + hashlib.md5((directory / name).read_bytes()).hexdigest()
        for name in digits.CHECKSUMS
    }
    monkeypatch.setattr(digits, "MIRRORS", (f"{url}/missing/", f"{url}/"))
    monkeypatch.setattr(digits, "CHECKSUMS", checksums)
    monkeypatch.setenv("LEXDRAW_CACHE", str(tmp_path))
    return directory


def assert_loads_bundled_digits(source):
    for actual, expected in zip(*map(digits.load_digits, (source, "bundled")), strict=True):
        np.testing.assert_array_equal(actual.images, expected.images)
        np.testing.assert_array_equal(actual.labels, expected.labels)


def test_mnist_is_downloaded_once(mirror):
    digits.load_digits()
    shutil.rmtree(mirror)
    assert_loads_bundled_digits("mnist")


def test_corrupt_download_is_discarded_and_error_lists_other_sources(mirror, tmp_path):
    (mirror / "train-images-idx3-ubyte.gz").write_bytes(b"a login page")
    with pytest.raises(UserError, match=r"checksum.*`digits` to bundled, tfds:NAME or a directory"):
        digits.load_digits()
    assert not list((tmp_path / "downloads").iterdir())


def test_tfds_mnist_loads_without_tensorflow(mirror, monkeypatch, tmp_path):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    tfds = pytest.importorskip("tensorflow_datasets", reason="needs the tfds extra")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    digits.load_digits("tfds:mnist")
    shutil.rmtree(mirror)
    shutil.rmtree(tmp_path / "downloads")
    assert_loads_bundled_digits("tfds:mnist")
    assert_loads_bundled_digits("tfds:lexdraw_mnist")  # any prepared data set, by name
    with pytest.raises(UserError, match="cannot load tfds:no_such_digits"):
        digits.load_digits("tfds:no_such_digits")


def test_bundled_digits_are_a_subset_of_mnist(shared_data):
    for splits in zip(digits.load_digits("bundled"), digits.load_digits(shared_data / "mnist")):
        np.testing.assert_array_equal(*(images[labels == 7][:50] for images, labels in splits))


def test_unknown_digit_source_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"`digits` must be mnist, bundled.*absent"):
        digits.load_digits(tmp_path / "absent")


@pytest.mark.parametrize(
    ("truncate", "message"),
    [
        (lambda content: content[:-1], "has 94,095 bytes, but its header specifies 94,096"),
        (lambda content: content[:9], "byte 0"),
        (lambda content: b"", "byte 0"),
        (lambda content: gzip.compress(content)[:-20], ""),
    ],
)
def test_truncated_idx_file_is_rejected(truncate, message, idx_directory):
    file = idx_directory / "train-images.idx3-ubyte"
    file.write_bytes(truncate(file.read_bytes()))
    with pytest.raises(UserError, match=f"train-images.*{message}"):
        digits.load_digits(idx_directory)


@pytest.mark.parametrize("is_transposed", [True, False])
def test_emnist_transposition_is_undone(is_transposed, tmp_path):
    for split, (images, labels) in zip(("train", "test"), digits.load_digits("bundled")):
        images = images.swapaxes(1, 2) if is_transposed else images
        write_idx(tmp_path / f"emnist-digits-{split}-images-idx3-ubyte", images)
        write_idx(tmp_path / f"emnist-digits-{split}-labels-idx1-ubyte", labels)
    assert_loads_bundled_digits(tmp_path)
