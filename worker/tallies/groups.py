"""Group rows by a key and compute totals for each group, like SQL's GROUP BY, with numpy."""

from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Groups(Generic[Key]):
    """Groups rows by a key, and computes a sum, minimum, maximum or list for each group.

    Rows whose key is None are left out. Each method takes a column with one value for every row,
    and returns one result for each group, in the order of `self.keys`.
    """

    def __init__(self, keys: Sequence[Key | None]) -> None:
        self.keys = [key for key in dict.fromkeys(keys) if key is not None]
        numbers: dict[Key | None, int] = {None: -1, **{key: n for n, key in enumerate(self.keys)}}
        self.of_rows = np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))
        self._order = np.argsort(self.of_rows, kind="stable")[np.count_nonzero(self.of_rows < 0) :]
        sizes = np.bincount(self.of_rows[self._order], minlength=len(self.keys))
        self._starts = np.cumsum(sizes) - sizes
        self.sizes: list[int] = sizes.tolist()
        self._parts = [*map(slice, self._starts.tolist(), (self._starts + sizes).tolist())]

    def sums(self, column: ArrayLike) -> list[Any]:
        return self._reduced(np.add, column).tolist()  # type: ignore[no-any-return]

    def least(self, column: ArrayLike) -> list[Any]:
        return self._reduced(np.minimum, column).tolist()  # type: ignore[no-any-return]

    def most(self, column: ArrayLike) -> list[Any]:
        return self._reduced(np.maximum, column).tolist()  # type: ignore[no-any-return]

    def lists(self, column: Sequence[Value]) -> list[list[Value]]:
        """Split a column into one list of values for each group, keeping the order of the rows."""
        ordered: list[Value] = np.fromiter(column, object, len(column))[self._order].tolist()
        return [*map(ordered.__getitem__, self._parts)]

    def _reduced(self, function: np.ufunc, column: ArrayLike) -> NDArray[Any]:
        return function.reduceat(np.asarray(column)[self._order], self._starts)
