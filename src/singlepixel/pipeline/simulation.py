"""The forward model: from a scene to the values that a detector would record."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from singlepixel.arrays import Array, get_namespace, to_numpy, to_real_array
from singlepixel.atomic_write import PathLike
from singlepixel.diagnostics.models import simulate_faults
from singlepixel.errors import InputError
from singlepixel.motion.warps import crop_centre
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.pipeline.loading import PatternSource, open_patterns
from singlepixel.pipeline.options import RunOptions
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.preprocessing.optics import apply_beam_profile
from singlepixel.simulation.detector import compute_incident_light, simulate_detector
from singlepixel.simulation.motion import compute_moving_light
from singlepixel.validation import create_rng


def simulate(
    images: Array,
    patterns: PatternSource | PathLike,
    noise: float = 0.0,
    seed: int = 0,
    *,
    playlist: Playlist | None = None,
    photons: float | None = None,
    gain: float = 1.0,
    offset: float = 0.0,
    bits: int | None = None,
    full_scale: float | None = None,
    moving: bool = False,
    motion: ArrayLike | None = None,
    speed_error: float = 0.0,
    sweep: float | None = None,
    dead_time: float = 0.0,
    blur: ArrayLike | None = None,
    gamma: ArrayLike | None = None,
    beam: ArrayLike | None = None,
    **faults: Any,
) -> Array:
    """Simulate the detector readings ``gain * light + offset + noise`` for each mask, in display order.

    Parameters
    ----------
    images : array or tensor of shape (..., H, W)
        The scenes.
    patterns : Patterns, Schedule or path
        A path may be a pattern file or an export directory.
    noise : float
        The standard deviation of additive Gaussian noise, in the readings' units.
    seed : int
        The seed of the noise and the faults.
    playlist : Playlist, optional
        The display sequence, from `load_export`.
    photons : float, optional
        The mean photon count per mask from a pixel of value 1; adds shot noise.
    gain, offset : float
        The reading per unit of light, and the reading in the dark.
    bits : int, optional
        The resolution of the analogue-to-digital converter.
    full_scale : float, optional
        The level at which the converter clips; by default the largest reading.
    moving : bool
        The first axis is time, and the scene changes continuously during each frame, as on real hardware.
    motion : array of shape (len, 2) or (len, 3), optional
        The scene's displacement (down, right) in pixels at each reading, and optionally its anticlockwise angle in
        degrees. The images may then be larger than the patterns, and are mirrored beyond their edges.
    speed_error, sweep : float, optional
        For cyclic patterns on a sliding mask: the fraction by which it is too fast, and the pixels that it slides
        during each reading.
    dead_time, blur, gamma
        A photon counter's dead time, the patterns' blur and the display's gamma, as for `Run`.
    beam : float or array of shape (H, W), optional
        A Gaussian beam's 1/e^2 radius in pixels, or an arbitrary beam profile.
    **faults
        Such as ``flicker=(0.01, 0.37)``, ``drift=0.04`` or ``lag=1``; ``singlepixel simulate --help`` lists them.

    Returns
    -------
    array or tensor of shape (..., n)
        The readings, on the device of `images`.

    Raises
    ------
    InputError
        If an argument is invalid, or photon counting is requested for an image with a negative pixel.

    Examples
    --------
    >>> sp.simulate(np.tri(32), sp.hadamard(32, 0.25), noise=0.1, bits=12).shape
    (256,)
    """
    source, exported_playlist = open_patterns(patterns)
    config = AcquisitionConfig(source, playlist or exported_playlist, RunOptions({"blur": blur, "gamma": gamma}))
    source, playlist, counts_photons = config.patterns, config.frame_playlist, photons is not None or dead_time
    images = to_real_array(apply_beam_profile(images, beam), "the images")
    if counts_photons and images.min() < 0:
        raise InputError("counting photons needs images with no negative pixel")
    compute_light = partial(compute_incident_light, images, source, moving=moving)
    if motion is not None or speed_error or sweep is not None:
        if moving:
            raise InputError("`moving=True` changes a video between its frames, and excludes `motion=` and `sweep=`")
        compute_light = partial(compute_moving_light, images, source, motion, playlist.order, speed_error, sweep)
        images = crop_centre(images, source.shape)
    noiseless = compute_light()
    light, unsigned = to_numpy(noiseless), None
    if playlist.split or (counts_photons and source.cycle.is_signed):
        unsigned = to_numpy(compute_light(unsigned=True))
    if not playlist.is_identity:
        total = to_numpy(images).sum(axis=(-2, -1), dtype=float)
        light, unsigned = playlist.compute_frame_values(light, unsigned, total), None
    if faults:  # an independent random stream, so that the noise does not depend on the faults
        light = simulate_faults(light, source.sets[0], create_rng(seed).spawn(1)[0], **faults)
    detector: dict[str, Any] = {"gain": gain, "offset": offset, "bits": bits, "full_scale": full_scale}
    values = simulate_detector(light, noise, seed, unsigned=unsigned, photons=photons, dead_time=dead_time, **detector)
    return get_namespace(noiseless).asarray(values, device=noiseless.device)
