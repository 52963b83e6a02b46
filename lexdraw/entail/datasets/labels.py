"""Reads and writes label tables: `word image label score`, and optionally `weight`."""

import logging
from typing import Any

import numpy as np

from lexdraw.entail.types.table import MAX_SCORE, LabelTable
from lexdraw.entail.types.words import fold_case
from lexdraw.errors import format_truncated_list, prefix_errors
from lexdraw.io.files import ASSETS, PathLike
from lexdraw.io.tables import read_table, write_table

BUNDLED_LABELS = ASSETS / "entail" / "labels.parquet"

_COLUMNS = {"word": str, "image": str, "label": str, "score": float}
_ALIASES = {"image": ["photo", "image_id", "file_name"], "score": ["confidence"]}
_log = logging.getLogger(__name__)


def read_labels(
    path: PathLike | None = None, dtype: Any = np.float32, *, encoding: str | None = None
) -> LabelTable:
    """Reads a label table.

    Args:
        path: By default, the bundled table of 685 English words.
        dtype: The type in which measures are computed.
        encoding: The encoding of text without a byte-order mark, if it is not UTF-8.

    Returns:
        The table.
    """
    path = BUNDLED_LABELS if path is None else path
    file = read_table(path, _COLUMNS, {"weight": float}, aliases=_ALIASES, encoding=encoding)
    score = file.get_numbers("score")
    file.reject_rows(score < 0, "score", "is negative; scores are confidences or counts")
    file.reject_rows(score > MAX_SCORE, "score", f"is above the limit of {MAX_SCORE:,.0f}")
    weight = file.columns.get("weight")
    if weight is not None and np.isnan(weight).all():
        weight = None
    if weight is not None:
        file.reject_rows(~((weight >= 0) & (weight <= 1)), "weight", "is not a number from 0 to 1")
    word, label = (file.get_categorical(name).normalize_values() for name in ("word", "label"))
    image = file.get_categorical("image")
    _warn_of_case_variants(path, word.values)
    with prefix_errors(path):
        table = LabelTable.from_columns(word, image, label, score, weight, dtype)
    if duplicate_count := len(score) - len(table.score):
        message = "%s: %d rows repeat a label of their image; the higher score counts"
        _log.warning(message, path, duplicate_count)
    return table


def _warn_of_case_variants(path: PathLike, words: list[str]) -> None:
    """Warns of words that differ only in case, which may be distinct (`Turkey`) or not."""
    spellings = {fold_case(word): word for word in reversed(words)}
    pairs = ((spellings[fold_case(word)], word) for word in words)
    if variants := [f"{first!r} and {word!r}" for first, word in pairs if first != word]:
        message = "%s has %s, which count as different words; to join them, spell them alike"
        _log.warning(message, path, format_truncated_list(variants))


def write_labels(path: PathLike, table: LabelTable) -> None:
    """Writes a label table.

    Args:
        path: Ends in `.tsv`, `.csv`, `.gz`, `.parquet` or `.xlsx`.
        table: The label table.
    """
    write_table(path, table.columns())
