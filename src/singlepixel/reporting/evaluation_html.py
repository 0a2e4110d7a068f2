"""The context of each section in the template evaluation.html."""

from typing import Any

import numpy as np

from singlepixel.evaluation.metrics import EXACT_PSNR
from singlepixel.evaluation.runner import TrialRunner, TrialScore
from singlepixel.evaluation.trials import CurveFigure, ReportSection, TableCell, TrialTable, format_rate
from singlepixel.reporting.charts import ChartPanel, RenderedChart, render_chart
from singlepixel.reporting.comparison_figure import render_comparison
from singlepixel.reporting.tables import format_cell
from singlepixel.solvers.model import TrainedModel

_METRIC_LABELS = {"psnr": "PSNR (dB)", "ssim": "SSIM"}
_X_LABELS = {"rate": "Sampling rate (%)", "noise_level": "Noise level (SPI-GAN's definition)", "data": "Dataset"}

ScoredCells = list[tuple[TableCell, TrialScore]]


def _format_cell_lines(table: TrialTable, cell: TableCell, runner: TrialRunner) -> list[str]:
    """Return the cell's value followed by its notes, some of which may be empty."""
    score, value = runner.score_trial(cell.trial), format_cell(table, cell, runner).replace(" ± ", "\xa0±\xa0")
    lines = [value, cell.published and f"published: {cell.published}"]
    if isinstance(score, TrialScore):
        return [*lines, f"{score.reading_count}\xa0readings, {1000 * score.seconds:.1f}\xa0ms", score.model_name]
    return [*lines, score]


def _plot_table(table: TrialTable, scored: ScoredCells) -> RenderedChart | None:
    """Plot the mean scores against the variable that differs between the columns, if there is one."""
    trials = [cell.trial for cell in next(iter(table.rows.values()))]
    variable = next((name for name in _X_LABELS if len({getattr(trial, name) for trial in trials}) > 1), None)
    if not scored or variable is None or table.metric == "time":
        return None
    panels, x_label, categories = [], _X_LABELS[variable], table.columns if variable == "data" else ()
    for metric in _METRIC_LABELS if table.metric == "both" else (table.metric,):
        series: dict[str, tuple[list[float], list[float]]] = {}
        for cell, score in scored:
            column_index = table.columns.index(cell.column)
            x, y = series.setdefault(cell.row, ([], []))
            x.append({"rate": 100 * score.rate, "noise_level": cell.trial.noise_level, "data": column_index}[variable])
            values = getattr(score, metric)
            y.append(values[values < EXACT_PSNR].mean() if np.any(values < EXACT_PSNR) else np.nan)
        panels.append(ChartPanel(x_label, _METRIC_LABELS[metric], series, variable == "noise_level", categories))
    return render_chart(panels, include_pdf=True)


def _render_comparisons(table: TrialTable, scored: ScoredCells) -> list[RenderedChart]:
    """Return one figure for each sample image, with a column for each method if the table's rows are methods."""
    is_transposed = all(cell.row == cell.trial.method for cell in table.cells)
    scores = {(cell.column, cell.row) if is_transposed else (cell.row, cell.column): score for cell, score in scored}
    row_labels, column_labels = (table.columns, list(table.rows)) if is_transposed else (table.rows, table.columns)
    figures = []
    for index in range(max((len(score.ground_truth) for _, score in scored), default=0)):
        cells = {key: (score, index) for key, score in scores.items() if index < len(score.ground_truth)}
        rows = {row: [cells.get((row, column)) for column in column_labels] for row in row_labels}
        figures.append(render_comparison(column_labels, {label: row for label, row in rows.items() if any(row)}))
    return figures


def _build_table_context(table: TrialTable, runner: TrialRunner) -> dict[str, Any]:
    scored = [(cell, score) for cell in table.cells if isinstance(score := runner.score_trial(cell.trial), TrialScore)]
    return {
        "title": table.title,
        "table": table,
        "datasets": [
            f"{cell.trial.data}: {len(s.psnr)} image{'s' * (len(s.psnr) > 1)} at {s.size} pixels, {s.resizing}."
            for cell, s in scored
        ],
        "photons": scored and scored[0][0].trial.photons,
        "headers": [{"both": "PSNR (dB) / SSIM", "time": "Time", **_METRIC_LABELS}[table.metric], *table.columns],
        "rows": [[row, *(_format_cell_lines(table, c, runner) for c in cells)] for row, cells in table.rows.items()],
        "chart": _plot_table(table, scored),
        "comparisons": _render_comparisons(table, scored) if table.metric in ("psnr", "both") else [],
        "image_count": max((len(score.psnr) for _, score in scored), default=0),
    }


def _format_curve_label(model: TrainedModel, variable: str) -> str:
    """Return the model's value of a `CurveFigure`'s `variable`."""
    assert model.patterns is not None
    if variable == "skips":
        return "with skips" if model.card.settings["skips"] else "without skips"
    if variable == "sampling rate":
        return format_rate(round(len(model.patterns) / model.patterns.pixels, 2))
    return f"{model.card.training[-1]['recipe']['rate']:g}"


def _build_figure_context(figure: CurveFigure, runner: TrialRunner) -> dict[str, Any]:
    models = [(_format_curve_label(model, figure.variable), model) for model in runner.select_curve_models(figure)]
    curves = {f"{label} ({model.path.name})": model.card.training[-1]["curve"] for label, model in models}
    panels = []
    for metric, y_label in _METRIC_LABELS.items():
        series = {name: ([p["step"] for p in curve], [p[metric] for p in curve]) for name, curve in curves.items()}
        panels.append(ChartPanel("Training step", y_label, series))
    missing = [label for label in figure.expected_labels if label not in dict(models)]
    return {"title": figure.title, "missing": missing, "chart": curves and render_chart(panels, include_pdf=True)}


def build_section_context(section: ReportSection, runner: TrialRunner) -> dict[str, Any]:
    """Return the template variables of a table or a figure. Only a table's include the key "table"."""
    if isinstance(section, TrialTable):
        return _build_table_context(section, runner)
    return _build_figure_context(section, runner)
