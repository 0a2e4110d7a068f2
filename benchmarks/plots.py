"""The figures of docs/benchmarks.md."""

import numpy as np

from singlepixel.atomic_write import write_bytes
from singlepixel.io.figures import create_figure, encode_figure_png


def _strip_backticks(name):
    return name.replace("`", "")


def plot_quality(path, rates, psnr, peer_psnr):
    """Plot PSNR against the sampling rate. `psnr` and `peer_psnr` map a method's name to its value at each rate."""
    figure = create_figure(7, 4)
    axes = figure.subplots()
    for rows, style in ((psnr, "o-"), (peer_psnr, "s--")):
        for name, values in rows.items():
            axes.plot([100 * rate for rate in rates], values, style, label=_strip_backticks(name), markersize=4)
    axes.set(xlabel="Readings, % of the pixels", ylabel="PSNR, dB", title="STL-10 photos, 64x64")
    axes.grid(alpha=0.3)
    axes.legend()
    write_bytes(path, encode_figure_png(figure))


def plot_speed(path, rows):
    """Plot a pair of bars for each of `rows`: (name, milliseconds, peer's name, peer's milliseconds)."""
    figure = create_figure(7, 4.4)
    axes, positions = figure.subplots(), np.arange(len(rows))
    names, milliseconds, peer_names, peer_milliseconds = zip(*rows, strict=True)
    bars = axes.barh(positions - 0.2, milliseconds, 0.4, log=True)
    axes.bar_label(
        bars, [f"{speedup:.1f}x faster" for speedup in np.divide(peer_milliseconds, milliseconds)], padding=3
    )
    peer_bars = axes.barh(positions + 0.2, peer_milliseconds, 0.4, color="silver")
    axes.bar_label(peer_bars, list(map(_strip_backticks, peer_names)), padding=3)
    axes.set_yticks(positions, map(_strip_backticks, names))
    axes.set(xlabel="ms for one frame, on two cores", xlim=(1, 200 * max(peer_milliseconds)))
    axes.invert_yaxis()
    write_bytes(path, encode_figure_png(figure))
