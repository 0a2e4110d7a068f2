"""`evaluate` and its result: methods and patterns scored on ground-truth images."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from singlepixel.atomic_write import PathLike, begin_write_transaction, validate_output_paths, write_bytes
from singlepixel.errors import InputError
from singlepixel.evaluation.data import DatasetCollection
from singlepixel.evaluation.grid import build_grid, label_realized_rates, to_nonempty_list
from singlepixel.evaluation.presets import build_preset
from singlepixel.evaluation.runner import TrialRunner, TrialScore
from singlepixel.evaluation.trials import CurveFigure, ReportSection, Trial, TrialTable
from singlepixel.io.file_access import find_files
from singlepixel.reporting.evaluation_html import build_section_context
from singlepixel.reporting.rendering import validate_report_overwrite, write_page
from singlepixel.reporting.tables import build_record, encode_csv, format_table
from singlepixel.validation import Shape

DEFAULTS: dict[str, Any] = {
    "patterns": "hadamard",
    "methods": ("pinv", "wiener", "tv", "fast", "best"),
    "rates": (0.05, 0.1, 0.2, 0.3),
    "size": 64,
    "noise": 0,
    "photons": None,
}
_TITLE = "singlepixel evaluation"
_SIGNATURES = {".html": f"<title>{_TITLE}", ".csv": "table,row,column,"}


def resolve_report_paths(output: PathLike) -> list[Path]:
    """Return the HTML and CSV paths for `output`, or raise InputError if either would replace an unrelated file."""
    output = Path(output)
    stem = output.with_suffix("") if output.suffix in _SIGNATURES else output
    paths = [Path(f"{stem}{suffix}") for suffix in _SIGNATURES]
    validate_output_paths(paths)
    for path in paths:
        if path != output or path.suffix == ".csv":  # a CSV file may contain measured data
            validate_report_overwrite(path, _SIGNATURES[path.suffix])
    return paths


class Evaluation:
    """The scores computed by `evaluate`. Printing it shows its tables.

    Attributes
    ----------
    rows : list of dict
        One record for each table cell, with the CSV's columns as keys. ``pandas.DataFrame(rows)`` accepts them.

    Examples
    --------
    >>> evaluation = sp.evaluate(np.tri(16), methods="pinv", size=16, rates=0.5)
    >>> [path.name for path in evaluation.save("report")]
    ['report.html', 'report.csv']
    """

    def __init__(self, sections: Sequence[ReportSection], runner: TrialRunner) -> None:
        self._sections, self._runner = sections, runner
        self._tables = [section for section in sections if isinstance(section, TrialTable)]
        self.rows = [build_record(table, cell, runner) for table in self._tables for cell in table.cells]

    def __str__(self) -> str:
        return "\n\n".join(format_table(table, self._runner) for table in self._tables)

    def save(self, path: PathLike) -> list[Path]:
        """Write a self-contained HTML report and a CSV file of `rows`.

        Parameters
        ----------
        path : path
            The name of both files, with or without the suffix .html or .csv.

        Returns
        -------
        list of pathlib.Path
            The HTML file and the CSV file.

        Raises
        ------
        InputError
            If a file would replace a dataset, or a file other than an earlier report or the named HTML file.
        """
        html_path, csv_path = paths = resolve_report_paths(path)
        validate_output_paths(paths, self._runner.datasets.source_files)
        contexts = [build_section_context(section, self._runner) for section in self._sections]
        with begin_write_transaction():
            write_bytes(csv_path, encode_csv(self.rows))
            write_page(html_path, "evaluation.html", title=_TITLE, sections=contexts)
        return paths


def evaluate(
    data: Any = None,
    patterns: Any = None,
    methods: Any = None,
    *,
    rates: float | Sequence[float] | None = None,
    size: int | Shape | str | None = None,
    noise: float | Sequence[float] | None = None,
    photons: float | Sequence[float] | None = None,
    preset: str | Sequence[str] | None = None,
    models: PathLike | None = None,
    most_images: int = 2000,
    seed: int = 0,
    progress: Callable[[list[Trial]], Iterable[Trial]] | None = None,
) -> Evaluation:
    """Benchmark reconstruction methods by PSNR, SSIM and resolution on simulated readings.

    Every combination of dataset, patterns, sampling rate, noise and method is simulated.

    Parameters
    ----------
    data : path, list of paths, images, or dict
        Directories or files of images, or grayscale images as uint8 or in [0, 1]. A dict names each dataset.
    patterns : str, path, Patterns, callable, list or dict
        A family's name ("hadamard" by default), a function ``make(shape, rate)``, or a fixed set of patterns or its
        file. A list gives several, and a dict labels them.
    methods : str, path, Solver, list or dict
        Method names, model files or solvers. By default pinv, wiener, tv, fast and best.
    rates : float or list, optional
        The sampling rates for families; by default 0.05, 0.1, 0.2 and 0.3.
    size : int or (int, int), optional
        The image size for families, 64 by default. The images are resized to it.
    noise : float or list, optional
        The standard deviation of a reading's Gaussian noise, for images in [0, 1].
    photons : float or list, optional
        The photon budget: the photons that would reach the detector during one run, with every mirror on. The frames
        divide that exposure, so more patterns increase each reading's shot noise.
    preset : str or list, optional
        A paper's tables, such as "spi-gan" or "bcs-unet-3". It replaces all the arguments above except `data`.
    models : path, optional
        A directory of trained models, which is searched for each network.
    most_images : int
        The maximum number of images to use from the start of each dataset.
    seed : int
        The seed of the simulated noise.
    progress : callable, optional
        Wraps the list of trials in an iterable, as ``tqdm`` does.

    Returns
    -------
    Evaluation
        The scores, which can be printed or saved.

    Raises
    ------
    InputError
        If an argument is invalid or conflicts with `preset`, or if no trial could be run.

    References
    ----------
    Z. Wang, A. C. Bovik, H. R. Sheikh and E. P. Simoncelli, "Image quality assessment: from error visibility to
    structural similarity", IEEE Transactions on Image Processing 13, 2004.

    Examples
    --------
    >>> methods = {"plain": "pinv", "smooth": sp.TV(weight=0.01)}
    >>> evaluation = sp.evaluate(np.tri(32), sp.hadamard(32, 0.25), methods)
    >>> [(row["method"], row["readings"]) for row in evaluation.rows]
    [('plain', 256), ('smooth', 256)]
    """
    options = zip(DEFAULTS, (patterns, methods, rates, size, noise, photons), strict=True)
    arguments = {name: value for name, value in options if value is not None}
    datasets, labeled_objects = DatasetCollection(data, most_images), dict[str, Any]()
    if models and not Path(models).is_dir():
        raise InputError(f"`models=` must be a directory, got {models}")
    if preset and arguments:
        raise InputError(f"a preset follows its paper, and takes no {' or '.join(f'`{name}=`' for name in arguments)}")
    sections: Sequence[ReportSection]
    if preset:
        sections = [section for name in to_nonempty_list(preset, "preset") for section in build_preset(name)]
    else:
        sections, labeled_objects = build_grid(datasets.names, arguments, DEFAULTS)
    model_files = find_files(Path(models), (".onnx",)) if models else []
    runner = TrialRunner(datasets, seed, model_files=model_files, **labeled_objects)
    trials = [cell.trial for section in sections if isinstance(section, TrialTable) for cell in section.cells]
    scores = [runner.score_trial(trial) for trial in (progress or iter)(trials)]
    has_curves = any(runner.select_curve_models(section) for section in sections if isinstance(section, CurveFigure))
    if not (has_curves or any(isinstance(score, TrialScore) for score in scores)):
        reasons = "; ".join(dict.fromkeys(map(str, scores))) or "no model in `models=` has the curves"
        hint = ". Name a data set as NAME=PATH, or give a directory that contains one of that name"
        raise InputError(f"nothing could be run: {reasons}{hint if 'no data' in reasons else ''}")
    if not preset:
        sections = [label_realized_rates(table, runner) for table in sections if isinstance(table, TrialTable)]
    return Evaluation(sections, runner)
