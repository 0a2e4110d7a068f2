"""Arrange a table that has the positions of its raster spots or blocks: as a list in any order, or as axis labels."""

import math
from dataclasses import replace

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.columns import match_name_pair
from singlepixel.io.table import DataTable

_AXIS_NAMES = ("b?(y|row)", "b?(x|col(umn)?)")
_MIN_LABEL_COUNT = 4
"""Fewer readings are often monotonic by chance."""


def _rank_values(values: NDArray) -> NDArray:
    """Return the index of each of `values` among the sorted distinct ones."""
    return np.unique(values, return_inverse=True)[1]


def _get_grid_shape(ranks: list[NDArray]) -> tuple[int, ...]:
    return tuple(int(rank.max()) + 1 for rank in ranks)


def _sort_by_position(ranks: list[NDArray]) -> NDArray:
    """Return the indices that put the rows in raster order, given the rank of each of their coordinates."""
    indices = np.ravel_multi_index(tuple(ranks), _get_grid_shape(ranks))
    if len(np.unique(indices)) < len(indices):
        raise InputError("it lists one position twice, and omits another")
    return np.argsort(indices)


def find_named_positions(table: DataTable, grid: tuple[int, ...]) -> tuple[list[int], NDArray] | None:
    """Return the two columns that are named as coordinates and list the spots of `grid`, and the rows' raster order."""
    columns = match_name_pair(table.names, _AXIS_NAMES)
    if not columns or len(grid) != 2 or table.values.shape[0] != math.prod(grid):
        return None
    ranks = [_rank_values(table.values[:, column]) for column in columns]
    return (columns, _sort_by_position(ranks)) if _get_grid_shape(ranks) == grid else None


def _is_horizontal_first(table: DataTable, ranks: list[NDArray], grid: tuple[int, ...]) -> bool:
    """Return whether the first two columns, whose values have `ranks`, are (x, y) and not (row, column)."""
    if grid[0] != grid[1]:
        return _get_grid_shape(ranks)[0] == grid[1]
    if columns := match_name_pair(table.names[:2], _AXIS_NAMES):
        return columns == [1, 0]
    if np.all(np.diff(ranks[1]) >= 0):
        raise InputError(
            "its first two columns could be (x, y) or (row, column): add a header that names them, such as x,y"
        )
    return False


def arrange_position_list(table: DataTable, grid: tuple[int, ...]) -> NDArray | None:
    """Return the readings in raster order if the leading columns of `table` list each position once; otherwise None.

    `grid` is (rows, columns) of raster spots, or (rows, columns, masks) for blocks. A row of the table has two
    coordinates and all readings of that position, or for blocks two coordinates, a mask index and one reading.
    """
    mask_count = math.prod(grid[2:])
    if table.values.shape == (grid[0] * grid[1], 2 + mask_count):
        lengths = grid[:2]
    elif table.values.shape == (math.prod(grid), 4) and len(grid) == 3:
        lengths = grid
    else:
        return None
    values = np.asarray(table.values[...])
    ranks = list(map(_rank_values, values[:, : len(lengths)].T))
    counts = _get_grid_shape(ranks)
    if (*sorted(counts[:2]), *counts[2:]) != (*sorted(lengths[:2]), *lengths[2:]):
        return None
    if _is_horizontal_first(table, ranks, grid):
        ranks[:2] = ranks[1], ranks[0]
    return values[_sort_by_position(ranks), len(lengths) :].ravel()


def _is_monotonic(values: NDArray) -> bool:
    steps = np.diff(np.real(values).astype(float))
    return bool(np.all(steps > 0) or np.all(steps < 0))


def remove_axis_labels(table: DataTable, grid_shapes: tuple[tuple[int, ...], ...]) -> DataTable | None:
    """Return the matrix of one of `grid_shapes` that follows a first column, or also a first row, of coordinates."""
    shape = table.values.shape
    for top in (0, 1) if len(shape) == 2 else ():
        if (shape[0] - top, shape[1] - 1) in grid_shapes and min(shape) > _MIN_LABEL_COUNT:
            values = np.asarray(table.values[...])
            if _is_monotonic(values[top:, 0]) and (not top or _is_monotonic(values[0, 1:])):
                return replace(table, values=values[top:, 1:], names=[])
    return None
