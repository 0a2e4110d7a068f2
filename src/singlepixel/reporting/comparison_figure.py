"""Reconstructions beside their ground truth, as one labeled SVG figure."""

import textwrap
from collections.abc import Mapping, Sequence

from singlepixel.evaluation.runner import TrialScore
from singlepixel.reporting.charts import RenderedChart
from singlepixel.reporting.rendering import ImageFigure, encode_data_url, render_template
from singlepixel.reporting.tables import format_psnr

_IMAGE_SIDE, _LINE_HEIGHT, _CHARACTER_WIDTH = 128, 15, 8
_MAX_LINE_LENGTH = _IMAGE_SIDE // _CHARACTER_WIDTH

ComparisonCells = Sequence[tuple[TrialScore, int] | None]
"""For each column, a score with the index of one of its images, or None if the trial was not run."""


def _build_figures(cells: ComparisonCells) -> list[ImageFigure | None]:
    """Return the row's ground truth, followed by each of its reconstructions."""
    score, index = next(filter(None, cells))
    figures: list[ImageFigure | None] = [ImageFigure(score.ground_truth[index], "")]
    for cell in cells:
        caption = format_psnr(cell[0].psnr[cell[1]], 1, " dB") if cell else ""
        figures.append(ImageFigure(cell[0].reconstructions[cell[1]], caption) if cell else None)
    return figures


def render_comparison(column_labels: Sequence[str], rows: Mapping[str, ComparisonCells]) -> RenderedChart:
    """Return a grid with the ground truth in its first column. Each of the labeled `rows` needs at least one score."""
    columns = [textwrap.wrap(label, _MAX_LINE_LENGTH) for label in ("Ground truth", *column_labels)]
    labeled = [(textwrap.wrap(label, _MAX_LINE_LENGTH), _build_figures(cells)) for label, cells in rows.items()]
    height, width = next(filter(None, labeled[0][1])).image.shape
    svg = render_template(
        "comparison.svg",
        columns=columns,
        rows=labeled,
        side=_IMAGE_SIDE,
        image_height=round(_IMAGE_SIDE * min(height / width, 2)),
        label_width=12 + _CHARACTER_WIDTH * max((len(line) for lines, _ in labeled for line in lines), default=0),
        header_height=8 + _LINE_HEIGHT * max(map(len, columns)),
    )
    return RenderedChart(svg, {"SVG": encode_data_url(svg.encode(errors="replace"), "image/svg+xml")})
