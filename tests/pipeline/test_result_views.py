"""Plots, HTML and array conversions of a result."""

import json
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.io import previews

PATTERNS = sp.hadamard(8, 0.5)
READINGS = PATTERNS.forward(np.tri(8))


def create_result(scale=1.0, **keywords):
    return sp.Run(np.multiply.outer(scale, READINGS), PATTERNS, **keywords).reconstruct(
        "wiener", noise=0.01, check=False
    )


def test_asarray_returns_image():
    result = create_result()
    assert_array_equal(np.asarray(result), result.image)
    assert np.asarray(result, np.float32).dtype == np.float32
    assert not np.shares_memory(np.array(result), result.image)


@pytest.mark.parametrize("kind", ["image", "error"])
def test_plot_draws_selected_image(kind):
    result = create_result([1, 2, 3])
    assert_allclose(
        result.plot(kind, Figure().subplots(), index=1).images[0].get_array(), getattr(result, kind)[1], rtol=1e-4
    )


def test_plot_draws_spectrum_over_wavelengths():
    result = create_result([1, 2, 3], wavelengths=(400, 700))
    x, y = result.plot("spectrum", Figure().subplots()).lines[0].get_data()
    assert_allclose([x, y], [[400, 550, 700], result.image.mean(axis=(1, 2))])


def test_plot_labels_frames_without_solving_long_video():
    result = create_result(np.ones(70), video=True)
    assert [text.get_text() for text in result.plot(ax=Figure().subplots(), index=2).texts] == list("23456789")
    assert "70x8x8" in result._repr_html_()
    assert not result.is_solved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "pie"}, "unknown plot"),
        ({"kind": "spectrum"}, "needs channels"),
        ({"index": 1}, "from 0 to 0"),
        ({"kind": "lifetime"}, "time bins"),
    ],
)
def test_plot_rejects_invalid_arguments(arguments, message):
    with pytest.raises(sp.InputError, match=message):
        create_result().plot(**arguments)


@pytest.mark.parametrize(("scale", "keywords"), [(1j, {}), ([1, 2, 3], {"channels": True})])
def test_repr_html_embeds_image_and_escapes_text(scale, keywords):
    text = create_result(scale, **keywords)._repr_html_()
    assert "data:image/png;base64,iVBOR" in text
    assert "&lt;32 hadamard patterns" in text


@pytest.mark.parametrize(
    ("shape", "keywords", "dimensions", "coordinates"),
    [
        ((), {}, (), {}),
        ((2, 3), {}, ("image_0", "image_1"), {}),
        ((2,), {"channels": True, "names": ["a", "b"]}, ("channel",), {"channel": ["a", "b"]}),
        ((2,), {"bin_width": 2.0}, ("time",), {"time": [1, 3]}),
        ((3, 2), {"wavelengths": (400, 700), "video": True}, ("frame", "wavelength"), {"wavelength": [400, 700]}),
    ],
)
def test_to_xarray_names_dimensions(shape, keywords, dimensions, coordinates):
    pytest.importorskip("xarray")
    result = create_result(np.ones(shape), **keywords)
    array = result.to_xarray()
    assert array.dims == (*dimensions, "y", "x")
    assert {name: values.values.tolist() for name, values in array.coords.items()} == coordinates
    assert json.loads(array.attrs["record"]) == result.record
    assert_array_equal(array, result.image)


def test_to_xarray_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(sp.InputError, match=r"\[xarray\]"):
        create_result().to_xarray()


@pytest.mark.parametrize(("flags", "title"), [("", "Depth"), ("--lifetime lifetime.npy", "Lifetime")])
def test_reconstruct_command_previews_requested_map(flags, title, run_cli, monkeypatch):
    figures = []
    monkeypatch.setattr(previews, "encode_figure_png", lambda figure: figures.append(figure) or b"")
    PATTERNS.save("p.npz")
    decay = np.exp(-np.arange(12) / 3) * (np.arange(12) > 1)
    np.save("bins.npy", 100 * np.outer(decay, READINGS))
    run_cli(f"reconstruct bins.npy --bin-width 1e-9 -p p.npz -m pinv --no-check -o preview.png {flags}")
    assert figures[0].axes[1].get_title() == title
