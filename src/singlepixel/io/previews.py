"""PNG previews of a multichannel cube and of a complex field."""

from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.io.figures import create_figure, encode_figure_png
from singlepixel.preprocessing.channels import ChannelAxis
from singlepixel.solvers.spectral.depth import estimate_depth_and_intensity

# The CIE 1931 color matching functions as sums of piecewise Gaussians: height, center, left and right width in nm
# (Wyman, Sloan and Shirley, Journal of Computer Graphics Techniques 2, 2013).
_CIE_LOBES = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)
_MIN_VISIBLE_NM, _MAX_VISIBLE_NM = 400, 700
_CURVE_COUNT = 4
_WHITE_QUANTILE = 0.995
"""The quantile that is shown at full brightness, so that one specular highlight does not darken the rest."""


def _normalize_brightness(values: NDArray) -> NDArray:
    return (values / (np.quantile(values, _WHITE_QUANTILE) or 1)).clip(0, 1)


def is_visible_spectrum(wavelengths: NDArray) -> bool:
    """Return whether enough of the `wavelengths`, in nm, are visible for `convert_spectra_to_srgb`."""
    return bool(np.sum((wavelengths > _MIN_VISIBLE_NM) & (wavelengths < _MAX_VISIBLE_NM)) >= 3)


def convert_spectra_to_srgb(cube: NDArray, wavelengths: NDArray) -> NDArray:
    """Return the (H, W, 3) sRGB image of a (channels, H, W) `cube` at `wavelengths` in nm."""
    from skimage.color import xyz2rgb

    def evaluate_lobe(height: float, center: float, left: float, right: float) -> NDArray:
        is_left = wavelengths < center
        widths = np.where(is_left, left, right)
        offsets = (wavelengths - center) / widths
        return height * np.exp(-0.5 * offsets**2)

    observer = np.array([sum(evaluate_lobe(*lobe) for lobe in lobes) for lobes in _CIE_LOBES])
    weights = observer * abs(np.gradient(wavelengths))
    xyz = np.moveaxis(np.tensordot(weights, cube, 1), 0, -1).clip(0)
    return xyz2rgb(xyz / (np.quantile(xyz, _WHITE_QUANTILE) or 1))


def _select_distinct_pixels(cube: NDArray) -> list[tuple[int, int]]:
    """Return the (row, column) of pixels with the most distinct curves, by the successive projection algorithm."""
    residual, pixels = cube.reshape(len(cube), -1).astype(float), []
    for _ in range(_CURVE_COUNT):
        norms = np.linalg.norm(residual, axis=0)
        pixels.append(divmod(pivot := int(norms.argmax()), cube.shape[2]))
        curve = residual[:, pivot]
        residual -= np.outer(curve, curve @ residual) / (norms[pivot] ** 2 + 1e-300)
    return pixels


def show_image(axes: Any, image: NDArray, title: str, colorbar_label: str = "", **style: Any) -> None:
    artist = axes.imshow(image, interpolation="nearest", **style)
    axes.set(title=title, xticks=[], yticks=[])
    if colorbar_label:
        axes.figure.colorbar(artist, ax=axes, label=colorbar_label, shrink=0.8)


def draw_masked_map(axes: Any, values: NDArray, intensity: NDArray, title: str, unit: str) -> None:
    """Draw a map of depths or lifetimes, leaving blank the dark pixels, where it is undefined."""
    show_image(axes, np.ma.masked_where(_normalize_brightness(intensity) < 0.05, values), title, unit, cmap="viridis")


def draw_lifetime(axes: Any, lifetime: NDArray, cube: NDArray) -> None:
    """Draw the (H, W) `lifetime`, in seconds, of a (bins, H, W) `cube`."""
    draw_masked_map(axes, 1e9 * lifetime, cube.sum(axis=0), "Lifetime", "ns")


def get_channel_coordinates(axis: ChannelAxis) -> tuple[NDArray, str]:
    """Return the channels' coordinates for a plot, and their label."""
    if axis.times is not None:
        return 1e9 * axis.times, "Time (ns)"
    return (
        (np.arange(len(axis.names)), "Channel") if axis.wavelengths is None else (axis.wavelengths, "Wavelength (nm)")
    )


def draw_colour_image(axes: Any, cube: NDArray, axis: ChannelAxis) -> None:
    """Draw a (channels, H, W) `cube` in true colour if its channels define that, and otherwise in false colour."""
    if axis.is_rgb:
        show_image(axes, _normalize_brightness(np.moveaxis(cube, 0, -1)), "")
    elif axis.wavelengths is not None and is_visible_spectrum(axis.wavelengths):
        show_image(axes, convert_spectra_to_srgb(cube, axis.wavelengths), "True colour")
    else:
        bands = np.array_split(np.argsort(-get_channel_coordinates(axis)[0]).repeat(3), 3)
        rgb = np.stack([cube[band].mean(axis=0) for band in bands], axis=-1)
        show_image(axes, _normalize_brightness(rgb), "False colour: the last channels are red")


def render_cube_preview(cube: NDArray, axis: ChannelAxis, lifetime: NDArray | None = None) -> bytes:
    """Return a PNG of a (channels, H, W) `cube`: a color image, or intensity and depth, and a few pixels' curves.

    An (H, W) `lifetime` in seconds replaces the depth.
    """
    figure = create_figure(9 if axis.times is None else 13, 4)
    *image_axes, curve_axes = figure.subplots(1, 2 if axis.times is None else 3)
    x, label = get_channel_coordinates(axis)
    if lifetime is not None:
        show_image(image_axes[0], cube.sum(axis=0), "Intensity", "Sum of the time bins", cmap="gray")
        draw_lifetime(image_axes[1], lifetime, cube)
    elif axis.times is not None:
        depth, intensity = estimate_depth_and_intensity(cube, axis.times)
        show_image(image_axes[0], intensity, "Intensity", "Light in the echo", cmap="gray")
        draw_masked_map(image_axes[1], depth, intensity, "Depth", "m")
    else:
        draw_colour_image(image_axes[0], cube, axis)
    for index, (row, column) in enumerate(_select_distinct_pixels(cube), 1):
        (line,) = curve_axes.plot(x, cube[:, row, column], label=str(index), linewidth=1)
        box = {"boxstyle": "circle,pad=0.15", "fc": line.get_color(), "ec": "white"}
        image_axes[0].annotate(index, (column, row), ha="center", va="center", color="white", fontsize=8, bbox=box)
    curve_axes.set(xlabel=label, ylabel="Value")
    curve_axes.legend(title="Pixel")
    return encode_figure_png(figure)


def render_field_preview(field: NDArray) -> bytes:
    """Return a PNG of the amplitude and phase of a complex (H, W) `field`. The phase fades at low amplitude."""
    figure = create_figure(9, 4)
    left, right = figure.subplots(1, 2)
    show_image(left, np.abs(field), "Amplitude", "Magnitude", cmap="gray", vmin=0)
    alpha = (5 * _normalize_brightness(np.abs(field))).clip(0, 1)
    show_image(right, np.angle(field), "Phase", "Radians", cmap="hsv", vmin=-np.pi, vmax=np.pi, alpha=alpha)
    return encode_figure_png(figure)
