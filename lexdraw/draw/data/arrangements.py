"""The 3×3 grid of a scene, and rules that assign digits to its cells."""

import dataclasses
import random
import re
from collections.abc import Callable, Sequence

from lexdraw.errors import UserError

type Cell = tuple[int, int]
"""A row and a column of the image's 3×3 grid."""

CELL_NAMES = (
    *("top_left", "top", "top_right"),
    *("left", "centre", "right"),
    *("bottom_left", "bottom", "bottom_right"),
)
CELLS: dict[str, Cell] = {name: divmod(index, 3) for index, name in enumerate(CELL_NAMES)}
DIRECTION_NAMES = tuple(name for name in CELL_NAMES if name != "centre")
AXIS_DIRECTION_NAMES = "top", "left", "right", "bottom"

_ANY_DIRECTION = DIRECTION_NAMES + 2 * AXIS_DIRECTION_NAMES  # a quarter of the samples are diagonal
_RELATION = re.compile(rf"(any|{'|'.join(DIRECTION_NAMES)}) of (\d+)")
_MAX_ATTEMPTS = 1000


def get_direction_name(cell: Cell, origin: Cell) -> str:
    """Returns the name of the direction from `origin` to `cell`."""
    row, column = (1 + (a > b) - (a < b) for a, b in zip(cell, origin))
    return CELL_NAMES[3 * row + column]


@dataclasses.dataclass(frozen=True)
class Arrangement:
    """How a caption determines the cell of each of its digits.

    A digit and those that are related to it form a group, in which a relation is one step on the
    grid. A group whose first digit is `free` is centred, and a pair is spread to opposite cells.

    Attributes:
        digits: For each digit, `placed` (at a named position), `free`, or its relation to an
            earlier digit, such as `right of 1` or `any of 2`.
        weight: Its relative frequency.
        distinct: Whether its digits differ, so that a caption can refer to one by its value.
    """

    digits: Sequence[str]
    weight: float = 1
    distinct: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.digits, list | tuple) and self.digits):
            raise UserError(f"'digits' must be a list with at least one entry, got {self.digits!r}")
        if not (isinstance(self.weight, int | float) and 0 < self.weight < float("inf")):
            raise UserError(f"'weight' must be a positive number, got {self.weight!r}")
        for index, rule in enumerate(self.digits):
            match = _RELATION.fullmatch(str(rule))
            if rule not in ("placed", "free") and not (match and 1 <= int(match[2]) <= index):
                expected = "placed, free, or a relation to an earlier digit such as 'right of 1'"
                raise UserError(f"digit {index + 1} must be {expected}, got {rule!r}")
        self.sample_cells(random.Random(0))

    def sample_values(self, rng: random.Random) -> list[int]:
        """Returns a random value for each digit."""
        return (rng.sample if self.distinct else rng.choices)(range(10), k=len(self.digits))

    def sample_cells(self, rng: random.Random) -> list[Cell]:
        """Returns a different cell for each digit, by rejection sampling."""
        for _ in range(_MAX_ATTEMPTS):
            cells = self.propose_cells(rng)
            if len(set(cells).intersection(CELLS.values())) == len(cells):
                return cells
        raise UserError(f"the digits {list(self.digits)} do not fit in different cells of the grid")

    def propose_cells(self, rng: random.Random) -> list[Cell]:
        """Returns cells that may coincide or lie outside the grid."""
        return self._build_cells(
            lambda _, other: rng.choice(CELL_NAMES if other is None else _ANY_DIRECTION)
        )

    def allows_cells(self, cells: Sequence[Cell]) -> bool:
        """Returns whether `propose_cells` can return `cells`, which must all differ."""

        def get_name(index: int, other: int | None) -> str:
            return get_direction_name(cells[index], (1, 1) if other is None else cells[other])

        return self._build_cells(get_name) == list(cells)

    def _build_cells(self, choose: Callable[[int, int | None], str]) -> list[Cell]:
        """`choose(index, other)` names a digit's direction from `other`, or its cell for None."""
        cells: list[Cell] = []
        roots: list[int] = []
        for index, rule in enumerate(self.digits):
            if match := _RELATION.fullmatch(rule):
                other = int(match[2]) - 1
                row, column = CELLS[choose(index, other) if match[1] == "any" else match[1]]
                cells.append((cells[other][0] + row - 1, cells[other][1] + column - 1))
                roots.append(roots[other])
            else:
                cells.append(CELLS[choose(index, None)])
                roots.append(index)
        for root in (index for index, rule in enumerate(self.digits) if rule == "free"):
            group = [index for index, group_root in enumerate(roots) if group_root == root]
            rows, columns = map(_centre_coordinates, zip(*(cells[index] for index in group)))
            for index, cell in zip(group, zip(rows, columns)):
                cells[index] = cell
        return cells


def _centre_coordinates(coordinates: Sequence[int]) -> list[int]:
    """Maps a group that spans one line of the grid to 1, and one that spans two to 0 and 2."""
    low, high = min(coordinates), max(coordinates)
    if low == high:
        return [1] * len(coordinates)
    return [(x - low) * (2 if high - low == 1 else 1) for x in coordinates]
