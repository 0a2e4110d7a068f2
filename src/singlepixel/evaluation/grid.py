"""The Cartesian product of `evaluate`'s arguments, as tables of trials."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from singlepixel.errors import InputError
from singlepixel.evaluation.runner import PatternFactory, TrialRunner
from singlepixel.evaluation.trials import TRIAL_FAMILIES, TableCell, Trial, TrialTable, format_rate, round_rate
from singlepixel.patterns import Patterns
from singlepixel.pipeline.loading import open_patterns, parse_size
from singlepixel.solvers.reconstructor import validate_patterns
from singlepixel.solvers.registry import create_solver
from singlepixel.validation import validate_finite, validate_rate


def to_nonempty_list(value: Any, name: str) -> list[Any]:
    """Return the argument `name`, which is one item or an iterable of them, as a list."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str | Patterns) else [value]
    if not items:
        raise InputError(f"`{name}=` is empty")
    return items


def _assign_labels(value: Any, name: str) -> dict[str, Any]:
    """Return the items of the argument `name` by their unique table labels."""
    items, items_by_label = to_nonempty_list(value, name), dict[str, Any]()
    if isinstance(value, Mapping):
        return {str(label): item for label, item in value.items()}
    for index, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            items_by_label[os.fspath(item)] = os.fspath(item)
        else:
            label = getattr(item, "__name__", None) or repr(item).strip("<>")
            items_by_label[f"{label} ({index})" if label in items_by_label else label] = item
    return items_by_label


def _resolve_factory(source: Any) -> tuple[PatternFactory, bool]:
    """Return ``factory(shape, rate)`` for `source`, and whether it is a fixed set that ignores both arguments."""
    if callable(factory := TRIAL_FAMILIES.get(source) if isinstance(source, str) else source):
        return factory, False
    patterns = validate_patterns(open_patterns(source)[0])
    return lambda shape, rate: patterns, True


def build_grid(
    dataset_names: list[str], arguments: dict[str, Any], defaults: dict[str, Any]
) -> tuple[list[TrialTable], dict[str, Any]]:
    """Return a methods-by-rates table for each dataset, pattern set, noise and photon budget.

    `arguments` are those that the user passed to `evaluate`. The second value holds the `solvers` and `families`
    keywords with which `TrialRunner` resolves the trials' labels.
    """
    if not dataset_names:
        raise InputError("give a data set to evaluate on, or a `preset=`")
    options = defaults | arguments
    solvers = _assign_labels(options["methods"], "methods")
    for method in solvers.values():
        create_solver(method)  # rejects an unknown name before any work
    sources = {key: _resolve_factory(source) for key, source in _assign_labels(options["patterns"], "patterns").items()}
    if all(is_fixed for _, is_fixed in sources.values()) and (unused := arguments.keys() & {"rates", "size"}):
        raise InputError(f"`{min(unused)}=` applies only to a pattern family, not to a fixed set of patterns")
    rates, noises, budgets = (to_nonempty_list(options[name], name) for name in ("rates", "noise", "photons"))
    rates = sorted({validate_rate(rate, math.inf) for rate in rates})
    noises = [validate_finite(noise, "`noise=`", 0, inclusive=True) for noise in noises]
    budgets = [photons if photons is None else validate_finite(photons, "`photons=`", 0) for photons in budgets]
    size, tables = parse_size(options["size"]), []
    for name, (label, (_, is_fixed)), noise, photons in product(dataset_names, sources.items(), noises, budgets):
        pairs = product(solvers, [None] if is_fixed else rates)
        trials = [Trial(method, name, label, size, rate, noise, photons) for method, rate in pairs]
        title = f"{name}, {label}, noise {noise:g}" + (f", {photons:g} photons" if photons else "")
        tables.append(TrialTable(title, [TableCell(trial.method, format_rate(trial.rate), trial) for trial in trials]))
    return tables, {"solvers": solvers, "families": {label: factory for label, (factory, _) in sources.items()}}


def label_realized_rates(table: TrialTable, runner: TrialRunner) -> TrialTable:
    """Return `table` with each column labeled by the rate of its patterns. Columns of equal patterns are merged."""
    cells: dict[tuple[str, str], TableCell] = {}
    for cell in table.cells:
        rate = runner.compute_realized_rate(cell.trial)
        column = format_rate(round_rate(rate, cell.trial.rate or 0))
        cells.setdefault((cell.row, column), replace(cell, column=column))
    return replace(table, cells=list(cells.values()))
