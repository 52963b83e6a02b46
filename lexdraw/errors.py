"""The exception for invalid user input, and helpers that format messages."""

import contextlib
import importlib
from collections.abc import Iterable, Iterator
from types import ModuleType


class UserError(ValueError):
    """Invalid input or settings. The message is one line that names the cause and the remedy."""


@contextlib.contextmanager
def prefix_errors(prefix: object, *other_types: type[Exception]) -> Iterator[None]:
    """Reraises `UserError`, or one of `other_types`, as `UserError` that starts with `prefix`."""
    caught_types: tuple[type[Exception], ...] = UserError, *other_types
    try:
        yield
    except caught_types as error:
        raise UserError(f"{prefix}: {error}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports `module`, or raises `UserError` with the command that installs `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f'{module} is not installed; in the lexdraw checkout, run: pip install ".[{extra}]"'
        ) from error


def format_truncated_list(
    items: Iterable[object], max_items: int = 5, separator: str = ", "
) -> str:
    """Joins the first `max_items` of `items`, followed by a count of the rest."""
    names = [str(item) for item in items]
    rest = [f"and {len(names) - max_items:,} more"] if len(names) > max_items else []
    return separator.join(names[:max_items] + rest)


def truncate_text(text: str, max_length: int) -> str:
    """Returns `text` on one line, cut with an ellipsis if it exceeds `max_length` characters."""
    text = " ".join(text.split())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_error(error: BaseException) -> str:
    """Returns the message of `error` on one line of at most 300 characters."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())[:300]
