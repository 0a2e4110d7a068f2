"""Vector charts whose series are distinguishable in grayscale."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.io.figures import create_figure
from singlepixel.reporting.rendering import encode_data_url

# Okabe and Ito's colorblind-safe palette, without yellow. The three cycles' lengths are coprime.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<>PX*h"
_LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MAX_MARKERS = 16
_RC_PARAMS: Any = {"svg.fonttype": "none", "svg.hashsalt": "singlepixel", "pdf.fonttype": 42, "text.parse_math": False}


@dataclass
class ChartPanel:
    """One set of axes. `series` maps each legend label to its x and y values."""

    x_label: str
    y_label: str
    series: Mapping[str, tuple[ArrayLike, ArrayLike]]
    is_log_x: bool = False
    categories: Sequence[str] = ()
    """Tick labels for x = 0, 1, 2... If set, the points are not connected."""
    is_scatter: bool = False
    """Draw unconnected points and the line y = x."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """Labeled horizontal lines, on a y axis from 0 to 1."""


class RenderedChart(NamedTuple):
    """A chart for the `chart` macro: its SVG element, and a data URL for each download format."""

    svg: str
    downloads: dict[str, str]


def _draw_panel(axes: Any, panel: ChartPanel) -> list[Any]:
    """Draw `panel` on Matplotlib `axes`, and return the legend handles."""
    handles = []
    for index, (x, y) in enumerate(panel.series.values()):
        order = np.argsort(x)
        style: dict[str, Any] = {
            "color": _COLORS[index % len(_COLORS)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)],
            "markevery": -(-len(order) // _MAX_MARKERS),
        }
        if panel.categories or panel.is_scatter:
            style |= {"linestyle": "none", "markevery": 1, "markerfacecolor": "none"}
        handles += axes.plot(np.asarray(x)[order], np.asarray(y)[order], linewidth=1.3, markersize=5, **style)
    if panel.is_log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        if np.divide(*axes.get_xlim()) > 0.005:  # few enough decades to label 2 and 5 as well
            axes.xaxis.get_major_locator().set_params(subs=(1, 2, 5))
    if panel.categories:
        axes.set_xticks(range(len(panel.categories)), panel.categories, rotation=30, ha="right")
    if panel.is_scatter:
        axes.axline((np.mean(axes.get_xlim()),) * 2, slope=1, color="grey", linewidth=0.8)
    for label, y_value in panel.thresholds.items():
        axes.axhline(y_value, color="grey", linewidth=0.8)
        axes.text(0.01, y_value, label, transform=axes.get_yaxis_transform(), va="bottom", color="#555", fontsize=9)
    if panel.thresholds:
        axes.set_ylim(min(0, axes.get_ylim()[0]), 1.05)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.grid(alpha=0.25)
    return handles


def render_chart(panels: Sequence[ChartPanel], include_pdf: bool = False) -> RenderedChart:
    """Draw `panels` side by side with one legend. All must have the same series labels."""
    from matplotlib import rc_context

    labels, svg, pdf = list(panels[0].series), io.BytesIO(), io.BytesIO()
    legend_width = 0 if panels[0].is_scatter else 0.8 + 0.08 * max(map(len, labels))
    with rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser renders the text with its own fonts
        figure = create_figure(4.3 * len(panels) + legend_width, max(3.4, 0.24 * len(labels) + 0.3))
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            handles = _draw_panel(axes, panel)
        if legend_width:
            figure.legend(handles, labels, loc="outside right upper", frameon=False, handlelength=3.5)
        # Otherwise each `savefig` would compute the layout again, and draw the figure twice.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        downloads = {"SVG": encode_data_url(svg.getvalue(), "image/svg+xml")}
        if include_pdf:
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            downloads["PDF"] = encode_data_url(pdf.getvalue(), "application/pdf")
    # Group ids would be duplicated between the charts of one page.
    markup = re.sub(r'<g id="[^"]*"', "<g", svg.getvalue().decode())
    return RenderedChart(markup[markup.index("<svg") :], downloads)
