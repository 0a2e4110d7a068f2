"""Views of a result for notebooks: plots, an HTML preview and an xarray."""

import base64
import html
import json
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError, require_extra
from singlepixel.io import previews
from singlepixel.io.figures import create_figure, encode_figure_png
from singlepixel.io.images import compute_display_range
from singlepixel.pipeline.result_data import ResultData
from singlepixel.preprocessing.channels import ChannelAxis

_PLOT_KINDS = ("image", "error", "spectrum", "frames", "depth", "lifetime")
_MAX_PLOTTED_FRAMES = 8
_FRAMES_PER_ROW = 4


def _get_plot_axes(axes: Any) -> Any:
    """Return `axes`, or if it is None those of a new pyplot figure, which a notebook displays."""
    if axes is not None:
        return axes
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _to_greyscale(scene: NDArray) -> NDArray:
    """Reduce an (H, W) image or (channels, H, W) cube to one real image: the magnitude, summed over channels."""
    return (np.abs(scene) if np.iscomplexobj(scene) else scene).reshape(-1, *scene.shape[-2:]).sum(axis=0)


def _draw_scene(axes: Any, scene: NDArray, axis: ChannelAxis | None) -> None:
    """Draw an (H, W) image, or a (channels, H, W) cube whose channels `axis` describes."""
    if axis and axis.times is None and not np.iscomplexobj(scene):
        previews.draw_colour_image(axes, scene, axis)
        return
    image, title = _to_greyscale(scene), "Amplitude" if np.iscomplexobj(scene) else "Intensity" if axis else ""
    low, high = compute_display_range(image)
    previews.show_image(axes, image, title, "Value", cmap="gray", vmin=low, vmax=high)


def _draw_error(axes: Any, error: NDArray) -> None:
    """Draw the RMS over any channels of an `error` map."""
    squares = error.reshape(-1, *error.shape[-2:]) ** 2
    rms = np.sqrt(np.mean(squares, axis=0))
    previews.show_image(axes, rms, "Expected RMS error", "Value", cmap="magma", vmin=0)


def _draw_mean_spectrum(axes: Any, cube: NDArray, axis: ChannelAxis) -> None:
    coordinates, label = previews.get_channel_coordinates(axis)
    axes.plot(coordinates, (np.abs(cube) if np.iscomplexobj(cube) else cube).mean(axis=(1, 2)))
    axes.set(xlabel=label, ylabel="Mean value")


def _draw_frames(axes: Any, frames: NDArray, first_index: int) -> None:
    """Draw `frames` as one montage on a common scale, each with its index."""
    from skimage.util import montage

    images = np.stack(list(map(_to_greyscale, frames)))
    column_count, (height, width) = min(len(images), _FRAMES_PER_ROW), images.shape[1:]
    grid_shape = -(-len(images) // column_count), column_count
    tiled = montage(images, fill=np.nan, grid_shape=grid_shape, padding_width=1)
    previews.show_image(axes, tiled, "", "Value", cmap="gray")
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for index in range(len(images)):
        row, column = divmod(index, column_count)
        axes.text(1 + column * (width + 1), 1 + row * (height + 1), first_index + index, va="top", fontsize=8, bbox=box)


def _has_frame_axis(result: ResultData) -> bool:
    return len(result.shape) > 2 + bool(result.channel_axis)


def plot_result(result: ResultData, kind: str | None, axes: Any, index: int) -> Any:
    """Draw one view of `result` and return the axes; see `Result.plot`."""
    axis, has_frames = result.channel_axis, _has_frame_axis(result)
    kind = kind or ("frames" if has_frames else "image")
    if kind not in _PLOT_KINDS:
        raise InputError(f"unknown plot {kind!r}; choose from {', '.join(_PLOT_KINDS)}")
    if kind == "spectrum" and not axis:
        raise InputError("a spectrum needs channels: specify `channels=True` or `wavelengths=`")
    if index not in range(count := result.shape[0] if has_frames else 1):
        raise InputError(f"`index={index}` must be from 0 to {count - 1}")
    stop = min(count, index + (_MAX_PLOTTED_FRAMES if kind == "frames" else 1))
    is_cached = ("image" if kind in ("spectrum", "frames") else kind) in vars(result)
    head = result if is_cached or stop == count else result.first(stop)

    def select_scenes(values: NDArray, scene_ndim: int = 2 + bool(axis)) -> NDArray:
        """Return the items from `index` to `stop`, at index 0 of any further leading axes."""
        rows = values if has_frames else values[None]
        return rows.reshape(len(rows), -1, *rows.shape[-scene_ndim:])[index:stop, 0]

    scenes = select_scenes(head.error if kind == "error" else head.image)
    scene_map = select_scenes(getattr(head, kind), 2)[0] if kind in ("depth", "lifetime") else scenes[0]
    axes = _get_plot_axes(axes)  # after any error, which would leave an empty figure
    match kind:
        case "depth":
            previews.draw_masked_map(axes, scene_map, select_scenes(head.intensity, 2)[0], "Depth", "m")
        case "lifetime":
            previews.draw_lifetime(axes, scene_map, scenes[0])
        case "frames":
            _draw_frames(axes, scenes, index)
        case "error":
            _draw_error(axes, scene_map)
        case "spectrum" if axis:
            _draw_mean_spectrum(axes, scene_map, axis)
        case _:
            _draw_scene(axes, scene_map, axis)
    return axes


def render_html(result: ResultData) -> str:
    """Return the default plot of `result`, any spectrum, its summary and its remarks, as HTML."""
    head = result.first(_MAX_PLOTTED_FRAMES) if _has_frame_axis(result) else result
    kinds = [None, "spectrum"] if result.channel_axis else [None]
    figure = create_figure(5 * len(kinds), 3.6)
    for axes, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        plot_result(head, kind, axes, 0)
    source = "data:image/png;base64," + base64.b64encode(encode_figure_png(figure)).decode()
    paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in (repr(result), str(head), *head.remarks))
    return f'<img alt="The reconstruction" src="{source}">{paragraphs}'


def create_data_array(result: ResultData) -> Any:
    """Return the images as an `xarray.DataArray`. Its attribute is JSON text, so that it can be saved as netCDF."""
    with require_extra("to_xarray", "xarray"):
        import xarray

    images, axis = result.image, result.channel_axis
    leading_count = images.ndim - 2 - bool(axis)
    dimensions = ["image"] if leading_count == 1 else [f"image_{index}" for index in range(leading_count)]
    if result.is_video and dimensions:
        dimensions[0] = "frame"
    coordinates: dict[str, Any] = {}
    if axis:
        for name, values, unit in (("wavelength", axis.wavelengths, "nm"), ("time", axis.times, "s")):
            if values is not None:
                coordinates[name] = (next(iter(coordinates), name), values, {"units": unit})
        dimensions.append(next(iter(coordinates), "channel"))
        if any(axis.names):
            coordinates["channel"] = (dimensions[-1], axis.names)
    attributes = {"record": json.dumps(result.record)}
    return xarray.DataArray(images, coordinates, [*dimensions, "y", "x"], "intensity", attributes)
