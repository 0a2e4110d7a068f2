"""The default method's fallback to a regularized solver, for scenes that are sparse in some basis."""

from functools import cached_property
from itertools import compress

import numpy as np

from singlepixel.arrays import NDArray, compute_max_abs, flatten_batch, to_float32, to_numpy
from singlepixel.inference.image_gradient import compute_image_gradient
from singlepixel.inference.prior import get_spectrum_like
from singlepixel.patterns.dct import apply_dct
from singlepixel.pipeline.batch_reconstruction import BatchReconstructor, MeasurementBatch, ReconstructionSettings
from singlepixel.solvers.auto import ALTERNATIVES, AutoSolver
from singlepixel.solvers.base import NoiseAwareSolver
from singlepixel.solvers.reconstructor import Reconstructor, Solution
from singlepixel.solvers.registry import MethodLike
from singlepixel.solvers.uncertainty.error_maps import error_map

_MIN_ERROR_RATIOS = {"sparse-pixel": 1.5, "sparse-dct": 2.0, "tv-nonnegative": 3.0, "sparse-wavelet": 3.0}
"""By how much an alternative's held-out error must be lower. Priors on edges blur the curves that the network
restores, so under ordered patterns their image can be worse at a ratio of 2."""
_MAX_DENSITY = 0.1
_MAX_SUPPORT_PER_READING = 0.25
"""Beyond the Donoho-Tanner phase transition, l1 minimization fails even where it beats the network on a fold."""
_MAX_FREQUENCY_COUNT = 12
"""The spectrum of a blurred or enlarged photo is mostly empty too, but has more strong frequencies than gratings."""
_MAX_EDGES_PER_READING = 0.9
_FLAT_GRADIENT = 0.05
"""Relative to the RMS gradient. The median gradient of a photo is rarely below 0.06."""
_MIN_SHARPNESS = 0.8
"""The energy of second differences over that of first differences. It is 2 / w for edges of width w."""


def _is_sparse(magnitudes: NDArray, max_density: float = _MAX_DENSITY) -> NDArray:
    """Return whether each item's density ``mean(m)^2 / mean(m^2)``, its effective nonzero fraction, is low."""
    rows = flatten_batch(magnitudes)
    return rows.mean(axis=1) ** 2 < max_density * np.mean(rows**2, axis=1)


def _is_piecewise_constant(images: NDArray, sampling_rate: float) -> NDArray:
    """Return whether each image is mostly flat, with sharp edges that are few enough for the readings to determine."""
    gradient = compute_image_gradient(images)
    squares = np.sum(gradient**2, axis=1)
    is_flat = squares < _FLAT_GRADIENT**2 * squares.mean(axis=(1, 2), keepdims=True)
    curvature = sum(np.sum(np.diff(gradient[:, axis], axis=1 + axis) ** 2, axis=(1, 2)) for axis in (0, 1))
    is_sharp = curvature > _MIN_SHARPNESS * squares.sum(axis=(1, 2))
    has_few_edges = _is_sparse(np.sqrt(squares), _MAX_EDGES_PER_READING * sampling_rate)
    return (is_flat.mean(axis=(1, 2)) > 0.5) & is_sharp & has_few_edges


def detect_sparse_images(images: NDArray, sampling_rate: float = 1.0) -> dict[str, NDArray]:
    """Return, for each alternative method, a (batch,) mask of the `images` that are sparse in its basis."""
    images = to_float32(images / compute_max_abs(images))
    whitened = apply_dct(images) / get_spectrum_like(images, images.shape[1:]) ** 0.5
    whitened[:, 0, 0] = 0
    max_pixel_density = min(_MAX_DENSITY, _MAX_SUPPORT_PER_READING * sampling_rate)
    # Squares suppress the dense, weak artifacts that the network leaves between point emitters.
    return {
        "sparse-pixel": _is_sparse(images**2, max_pixel_density),
        "sparse-dct": _is_sparse(abs(whitened)) & _is_sparse(whitened**2, _MAX_FREQUENCY_COUNT / images[0].size),
        **dict.fromkeys(("tv-nonnegative", "sparse-wavelet"), _is_piecewise_constant(images, sampling_rate)),
    }


class FallbackReconstructor(BatchReconstructor):
    """Replaces each image of "best" that is sparse in some basis, if that basis predicts held-out readings far better.

    Only the images that pass `detect_sparse_images` are cross-validated, so the others cost one DCT and one gradient.
    """

    def __init__(self, batch: MeasurementBatch, settings: ReconstructionSettings) -> None:
        super().__init__(batch, settings)
        self._replacements: dict[bytes, tuple[str, float]] = {}
        """For the key of each row whose image was replaced: the alternative's name, and the detector's polarity."""
        self._row_keys = {key for _, key in batch.iter_row_keys()}

    @cached_property
    def _alternatives(self) -> dict[str, Reconstructor]:
        return {}

    def _get_alternative(self, key: str, method: MethodLike) -> Reconstructor:
        if key not in self._alternatives:
            self._alternatives[key] = Reconstructor(self.solver.patterns, method, **self.solver.settings)
        return self._alternatives[key]

    @property
    def _common_replacement(self) -> str | None:
        """The alternative that replaced every image, if there is one."""
        names = {name for name, _ in self._replacements.values()}
        return names.pop() if len(names) == 1 and self._row_keys <= self._replacements.keys() else None

    @property
    def selects_method(self) -> bool:
        return True

    @property
    def selected_solver(self) -> Reconstructor:
        return self._get_alternative(name, ALTERNATIVES[name]) if (name := self._common_replacement) else self.solver

    @property
    def model_identity(self) -> dict[str, str] | None:
        return None if self._common_replacement else super().model_identity

    def describe_selection(self, methods: NDArray) -> list[str]:
        if not (names := methods[methods != "best"]).size:
            return []
        return [
            f"method: {' or '.join(np.unique(names))} replaced best in {names.size} image(s), because its error on "
            f"held-out readings is far lower. `check=False` keeps the network's image."
        ]

    def _replace_images(self, batch: MeasurementBatch, images: NDArray) -> NDArray:
        """Replace the network's `images` in place where an alternative wins, and return each row's method name."""
        methods, solver = np.full(batch.readings.shape[:-1], "best", object), self.solver.solver
        assert isinstance(solver, NoiseAwareSolver)
        # At full sampling the readings determine the image, and a fold would test a different problem.
        if solver.modes.is_complete:
            return methods
        masks = detect_sparse_images(images.reshape(-1, *images.shape[-2:]), solver.modes.sampling_rate)
        row_candidates = [tuple(compress(masks, row)) for row in zip(*masks.values(), strict=True)]
        for names in set(row_candidates) - {()}:
            rows = np.reshape([candidates == names for candidates in row_candidates], methods.shape)
            ratios = {name: _MIN_ERROR_RATIOS[name] for name in names}
            method = AutoSolver(min_error_ratios=ratios, is_replacement_only=True)
            selector, part = self._get_alternative(f"auto {names}", method), batch.select_rows(rows)
            selected: NDArray = to_numpy(selector(self.settings.to_device(part.readings), part.noise))
            methods[rows] = selector.info["method"]
            images[rows & (methods != "best")] = selected[selector.info["method"] != "best"]
        return methods

    def __call__(self, batch: MeasurementBatch) -> Solution:
        solution = super().__call__(batch)
        methods = self._replace_images(batch, solution.images)
        for index, key in batch.iter_row_keys():
            if methods[index] != "best":
                self._replacements[key] = methods[index], np.copysign(1, solution.images[index].mean())
        self.info = {"method": methods.astype(str)}
        return solution

    def compute_error_map(self, batch: MeasurementBatch) -> NDArray:
        errors = super().compute_error_map(batch)
        for index, key in batch.iter_row_keys():
            if key in self._replacements:
                (name, sign), row = self._replacements[key], batch.select_rows(index)
                alternative = self._get_alternative(name, ALTERNATIVES[name])
                errors[index] = error_map(alternative, sign * row.readings, row.noise, validate=True)
        return errors
