"""The start of a scan in a stream that began in the middle of a frame.

A late start shifts a scanned image circularly. Its true borders then meet in two straight seams across the image, and
its displayed borders join up.
"""

import numpy as np

from singlepixel.arrays import NDArray

_MIN_SEAM_MARGIN = 1.0
"""By which a seam's score must exceed that of every other line, per square root of its length."""
_MAX_BORDER_MISMATCH = 0.6
"""The mean step across the displayed border, relative to that between unrelated tiles of the same two lines."""


def _score_seams(tiles: NDArray, stride: int) -> NDArray:
    """Return the log ratio of each tile's step from the one `stride` before it, to the two neighbouring steps."""
    steps = np.abs(tiles - np.roll(tiles, stride, axis=0)).sum(axis=1)
    log_steps = np.log(steps + np.median(steps) + 1e-6 * steps.max() + 1e-300)
    return log_steps - (np.roll(log_steps, stride) + np.roll(log_steps, -stride)) / 2


def _is_seam(scores: NDArray, first_line: NDArray, previous_line: NDArray) -> bool:
    """Return whether one line's score stands out, and the (length, values) lines at the displayed border join up.

    An object's straight edge also stands out, but the borders around it are featureless or unrelated.
    """
    second, first = np.sort(scores)[-2:]
    mismatch = np.abs(first_line - previous_line).mean()
    unrelated_mismatch = np.abs(first_line[:, None] - previous_line).mean()
    is_joined = mismatch < _MAX_BORDER_MISMATCH * unrelated_mismatch
    return bool(is_joined and first - second > _MIN_SEAM_MARGIN * len(first_line) ** 0.5)


def find_scan_start(values: NDArray, row_count: int, column_count: int) -> int:
    """Return the index of the tile at which the scan begins, or 0 if no seam shows it.

    `values` has the same number of readings for each tile of the grid, in row-major order.
    """
    if min(row_count, column_count) < 2:
        return 0
    tiles, grid = values.reshape(row_count * column_count, -1), (row_count, column_count)
    column_scores = _score_seams(tiles, 1).reshape(grid).sum(axis=0)
    column = int(column_scores.argmax())
    row_scores = np.roll(_score_seams(tiles, column_count), -column).reshape(grid).sum(axis=1)
    if column and _is_seam(column_scores, tiles[::column_count], np.roll(tiles, 1, axis=0)[::column_count]):
        return int(row_scores.argmax()) * column_count + column
    if not column and _is_seam(row_scores, tiles[:column_count], tiles[-column_count:]):
        return int(row_scores.argmax()) * column_count
    return 0
