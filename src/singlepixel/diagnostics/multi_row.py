"""Disturbance fits for a run of several rows: the frames of a video, the channels of a scene, or a stack of images."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.likelihood import ResidualLikelihood
from singlepixel.diagnostics.regression import MAX_ITERATIONS, DisturbanceFit
from singlepixel.diagnostics.stepwise_selection import fit_initial_model, run_backward_elimination, select_terms
from singlepixel.diagnostics.term_validation import validate_terms
from singlepixel.diagnostics.terms import Term

_MAX_CLEAN_ROWS = 3
"""Rows are searched from the most anomalous down, until this many consecutive rows have no fault."""
_MAX_FAULTY_ROWS = 8
"""The search also stops at this many rows with a persistent fault. The others are fitted with the shared terms only."""
_TRACKING_ITERATIONS = 2
"""Gauss-Newton iterations for a fit in which only the amplitudes are unknown."""
_PRIOR_INFLATION = 1.1
"""Widens a posterior each time that it is reused as a prior, so that the estimate can track a slow change."""


def get_persistent_terms(fit: DisturbanceFit, includes_outliers: bool = False) -> list[Term]:
    """Return the selected terms of `fit`, with its posterior as their prior for other rows.

    `includes_outliers` is for rows that were recorded at the same time, or in which an outlier may recur.
    """
    terms = []
    for term in fit.selected_terms:
        if includes_outliers or term.kind != "outliers":
            std = _PRIOR_INFLATION * fit.get_standard_errors(term)[term.is_persistent]
            terms.append(term.copy_with_prior(term.parameters[term.is_persistent], std))
    return terms


def fit_row(
    likelihood: ResidualLikelihood, samples: NDArray, raw_samples: NDArray, terms: list[Term], allow_search: bool
) -> DisturbanceFit:
    """Fit those of the `terms` of other rows that are significant in this one and, with `allow_search`, any others."""
    iterations = MAX_ITERATIONS if allow_search else _TRACKING_ITERATIONS
    fit = run_backward_elimination(fit_initial_model(likelihood, samples, raw_samples, terms, iterations))
    return validate_terms(select_terms(fit)) if allow_search else fit


def _rank_rows_by_anomaly(rows: NDArray) -> NDArray:
    """Return row indices by decreasing peak-to-mean difference from the adjacent rows, which a spike makes large."""
    if len(rows) < 3:
        return np.arange(len(rows))
    padded = np.pad(rows, ((1, 1), (0, 0)), "reflect")
    differences = np.abs([rows - padded[:-2], rows - padded[2:]]).min(axis=0)
    crest_factors = differences.max(axis=1) / (differences.mean(axis=1) + 1e-30)
    return np.argsort(-crest_factors, kind="stable")


def fit_rows(
    reference_fit: DisturbanceFit, rows: NDArray, raw_rows: NDArray, reference_index: int | None, allow_search: bool
) -> dict[int, DisturbanceFit]:
    """Return a fit, by row index, for each of the normalized (k, n) `rows` that may need a correction.

    `reference_fit` is that of row `reference_index` or, if that is None, of the mean of simultaneous channels.
    `raw_rows` are the samples before calibration. Without `allow_search`, the rows only get the reference's terms.
    """
    likelihood, fits = reference_fit.likelihood, {} if reference_index is None else {reference_index: reference_fit}
    clean_count, shared_terms = 0, get_persistent_terms(reference_fit, reference_index is None)
    if reference_index is None:  # the mean has validated them for every channel, with less noise than any one
        shared_terms = [term.mark_forced() for term in shared_terms]
    for index in map(int, _rank_rows_by_anomaly(rows) if allow_search else ()):
        faulty_count = sum(bool(get_persistent_terms(fit)) for fit in fits.values())
        if clean_count == _MAX_CLEAN_ROWS or faulty_count == _MAX_FAULTY_ROWS:
            break
        if index not in fits:
            fits[index] = fit_row(likelihood, rows[index], raw_rows[index], shared_terms, True)
            clean_count = 0 if fits[index].selected_terms else clean_count + 1
    term_sets = [terms for fit in fits.values() if (terms := get_persistent_terms(fit))]
    if shared_terms := shared_terms or (term_sets[0] if len(term_sets) > 1 else []):
        for index in set(range(len(rows))) - fits.keys():
            fits[index] = fit_row(likelihood, rows[index], raw_rows[index], shared_terms, False)
            if allow_search and fits[index].has_correlated_signal:  # its evidence could then come from the scene
                fits[index] = validate_terms(fits[index], allow_search=False)
    return fits
