"""The tables of an evaluation as records, CSV and plain text."""

import math
from collections.abc import Iterable
from typing import Any

from singlepixel.arrays import NDArray
from singlepixel.evaluation.metrics import EXACT_PSNR
from singlepixel.evaluation.runner import TrialRunner, TrialScore
from singlepixel.evaluation.trials import TableCell, TrialTable
from singlepixel.io.csv_output import encode_csv_table

_DISPLAY_RATE_HZ = 20_000
_COLUMNS = """table row column method model data patterns rate readings noise noise_level images
psnr psnr_sd ssim ssim_sd seconds published status photons measured_rate resolution size resizing seed"""


def build_record(table: TrialTable, cell: TableCell, runner: TrialRunner) -> dict[str, Any]:
    """Return the CSV row of `cell`, with None in the columns that do not apply."""
    trial, score = cell.trial, runner.score_trial(cell.trial)
    row: dict[str, Any] = dict.fromkeys(_COLUMNS.split()) | {"seed": runner.seed}
    row |= {"table": table.title, "row": cell.row, "column": cell.column, "published": cell.published}
    row |= {k: getattr(trial, k) for k in ("method", "data", "patterns", "rate", "noise", "noise_level", "photons")}
    if not isinstance(score, TrialScore):
        return row | {"status": f"not run: {score}"}
    for name, values in (("psnr", score.psnr), ("ssim", score.ssim)):
        if math.isfinite(mean := float(values.mean())):
            row |= {name: round(mean, 4), f"{name}_sd": round(float(values.std()), 4)}
    row |= {"status": "run", "model": score.model_name, "readings": score.reading_count, "images": len(score.psnr)}
    row |= {"seconds": round(score.seconds, 6), "measured_rate": round(score.rate, 6)}
    return row | {"resolution": round(score.resolution, 2), "size": score.size, "resizing": score.resizing}


def encode_csv(records: Iterable[dict[str, Any]]) -> bytes:
    """Return the `records` of `build_record` as a CSV file."""
    return encode_csv_table(records, _COLUMNS.split())


def format_psnr(psnr: float, digits: int = 2, unit: str = "") -> str:
    """Return `psnr` with its `unit`, or "exact" if only rounding error remains."""
    return "exact" if psnr >= EXACT_PSNR else f"{psnr:.{digits}f}{unit}"


def format_ssim(ssim: float) -> str:
    """Return `ssim`, or "n/a" if it is NaN because the image is smaller than the SSIM window."""
    return "n/a" if math.isnan(ssim) else f"{ssim:.3f}"


def _format_psnr_statistics(values: NDArray) -> str:
    """Return the mean and standard deviation. Exact images have no finite PSNR, and are counted instead."""
    if not len(inexact := values[values < EXACT_PSNR]):
        return "exact"
    exact_count = len(values) - len(inexact)
    spread = f" ± {inexact.std():.2f}" * (len(inexact) > 1)
    return f"{inexact.mean():.2f}{spread}" + f" (excluding {exact_count} exact)" * (exact_count > 0)


def format_cell(table: TrialTable, cell: TableCell, runner: TrialRunner) -> str:
    """Return the table's metric for `cell`: the mean and standard deviation over its images, or the time."""
    score = runner.score_trial(cell.trial)
    if not isinstance(score, TrialScore):
        return "not run"
    if table.metric == "time":
        total = score.seconds + score.reading_count / _DISPLAY_RATE_HZ
        return f"{score.seconds:.4f} s; {total:.4f} s including display; {1 / total:.1f} frames/s"
    ssim_spread = f" ± {score.ssim.std():.3f}" * (len(score.ssim) > 1 and math.isfinite(score.ssim.std()))
    texts = {"psnr": _format_psnr_statistics(score.psnr), "ssim": format_ssim(score.ssim.mean()) + ssim_spread}
    return texts.get(table.metric) or " / ".join(texts.values())


def format_table(table: TrialTable, runner: TrialRunner) -> str:
    """Return `table` as plain text, with its title and "|" between the columns."""
    rows = [[name, *(format_cell(table, cell, runner) for cell in cells)] for name, cells in table.rows.items()]
    return "\n".join([table.title, *map(" | ".join, [["", *table.columns], *rows])])
