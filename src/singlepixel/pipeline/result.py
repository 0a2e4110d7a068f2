"""`Result`: a reconstructed image with its uncertainty and provenance."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from singlepixel.atomic_write import PathLike
from singlepixel.pipeline.result_data import ResultData
from singlepixel.pipeline.result_views import create_data_array, plot_result, render_html
from singlepixel.pipeline.result_writer import MapName, ProgressCallback, write_map, write_result


class Result(ResultData):
    """A reconstructed image with its uncertainty and provenance, as returned by `Run.reconstruct`.

    It displays itself in a notebook, ``np.asarray(result)`` is its `image`, and it can be pickled.

    Attributes
    ----------
    image : array of shape (..., H, W)
        In the units for which ``reading = (mask * image).sum()``, unless the run has ``bright``.
    report : Report or None
        The faults that the check detected and corrected; None if it did not run.
    noise : float or array
        For each image, the standard deviation of one raw reading. It is the same for every method.
    offset : float, array or None
        The offset used for each image, in the readings' units; None for methods that do not estimate it.
    motion : array of shape (..., len, 2), or None
        The scene's displacement (down, right) in pixels at each reading, in display order and before any `flip` or
        `rotate`; None if it was still. The image shows the scene where this is 0.
    rotation : array of shape (..., len), or None
        Its anticlockwise rotation about the image's centre, in degrees; None if it did not rotate.
    run : Run
        The run that was reconstructed.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> result = sp.Run(sp.simulate(np.tri(32), patterns, noise=0.1), patterns).reconstruct("fast")
    >>> result.save("image.tiff")
    >>> result.image.shape, result.record["method"]
    ((32, 32), 'fast')
    """

    def _repr_html_(self) -> str:
        return render_html(self)

    def plot(self, kind: str | None = None, ax: Any = None, *, index: int = 0) -> Any:
        """Plot the result with Matplotlib.

        Parameters
        ----------
        kind : {"image", "error", "spectrum", "frames", "depth", "lifetime"}, optional
            "spectrum" is the mean of each channel or time bin, and "frames" a montage of up to 8 images from `index`
            on. The default is "frames" if there are several images, and otherwise "image".
        ax : matplotlib.axes.Axes, optional
            The default is those of a new pyplot figure.
        index : int
            The position along the first axis, if there are several images.

        Returns
        -------
        matplotlib.axes.Axes

        Raises
        ------
        InputError
            If `kind` is unknown or does not apply to this result, or `index` is out of range.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> patterns = sp.hadamard(16, 0.5)
        >>> result = sp.Run(patterns.forward(np.tri(16)), patterns).reconstruct()
        >>> result.plot("error", Figure().subplots()).get_title()
        'Expected RMS error'
        """
        return plot_result(self, kind, ax, index)

    def to_xarray(self) -> Any:
        """Return `image` with named dimensions and coordinates. It needs xarray.

        Returns
        -------
        xarray.DataArray
            The dimensions are "frame" for a video or "image" for a stack; "wavelength" (nm), "time" (s) or "channel";
            and "y" and "x". The attribute "record" is `record` as JSON.

        Raises
        ------
        InputError
            If xarray is not installed.
        """
        return create_data_array(self)

    def save_map(self, name: MapName, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a derived map in one of the image formats of `save`.

        Parameters
        ----------
        name : {"error", "measured", "depth", "intensity", "lifetime"}
            The attribute to write. A .png of errors shows their RMS over the leading axes, scaled from 0.
        path : path
            The output file. A format that keeps the values also gets a record, as PATH.json.
        overwrite : bool
            Replace an existing file even if it may contain measured data.

        Raises
        ------
        InputError
            If the format is unsupported, or `path` is an input file or may contain measured data.
        """
        write_map(self, name, Path(path), overwrite)

    def save(
        self,
        path: PathLike,
        *,
        fps: float = 15.0,
        progress: ProgressCallback | None = None,
        overwrite: bool = False,
        metadata: Mapping[str, Any] | None = None,
        show_lifetime: bool = False,
    ) -> None:
        """Write the image, and its `record` as PATH.json.

        Parameters
        ----------
        path : path
            .npy, .tiff, .mat, .h5 and .hdr (ENVI) preserve the values; .png, .mp4 and .gif are scaled for display.
        fps : float
            The frame rate of a movie, from 0.01 to 1000.
        progress : callable, optional
            Receives a video's frames and their count, and returns an iterable of the frames, as ``tqdm`` can.
        overwrite : bool
            Replace an existing file even if it may contain measured data.
        metadata : dict, optional
            Further entries for the record.
        show_lifetime : bool
            In a .png of time bins, show `lifetime` instead of `depth`. A run with ``irf`` implies it.

        Raises
        ------
        InputError
            If the format cannot hold the image, `fps` is out of range, or `path` is an input file or may contain
            measured data.
        """
        write_result(self, Path(path), fps, progress, overwrite, metadata or {}, show_lifetime)
