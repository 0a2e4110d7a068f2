"""Imputation of samples that were not recorded, by their most probable values under the image prior."""

from contextlib import suppress

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.likelihood import ResidualLikelihood, estimate_robust_scale
from singlepixel.diagnostics.sample_index_map import SampleIndexMap, truncate_to_complete_patterns
from singlepixel.diagnostics.stepwise_selection import fit_initial_model
from singlepixel.diagnostics.terms import MissingSamplesTerm
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns
from singlepixel.preprocessing.display_sequence import Playlist


def impute_missing_samples(samples: NDArray, patterns: Patterns, playlist: Playlist, wiring: Corrections) -> NDArray:
    """Return one frame's (n,) `samples`, in acquisition order, with each NaN estimated from the others.

    If too many are missing for a fit, they become the median of the others.
    """
    is_missing = np.isnan(samples)
    samples, count = np.where(is_missing, 0 if is_missing.all() else np.nanmedian(samples), samples), len(samples)
    if wiring.partial:
        patterns, playlist, count = truncate_to_complete_patterns(patterns, playlist, count, wiring)
    index_map, scale = SampleIndexMap(patterns, playlist, count, wiring, False), estimate_robust_scale(samples)
    if len(indices := np.flatnonzero(is_missing[:count])) and np.ptp(samples):
        with suppress(InputError):
            normalized = samples[:count] / scale
            # A missing all-on reading is about twice the others, and for pairs it is their sum.
            term = MissingSamplesTerm(indices, index_map.length, 4 * float(np.abs(normalized).max())).mark_forced()
            fit = fit_initial_model(ResidualLikelihood(index_map), normalized, samples[:count], [term])
            samples[indices] -= scale * fit.get_terms(MissingSamplesTerm)[0].parameters
    return samples
