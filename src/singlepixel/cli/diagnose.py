"""`singlepixel diagnose`."""

import json
from math import isnan
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from singlepixel.atomic_write import begin_write_transaction, validate_output_paths
from singlepixel.cli import input_options
from singlepixel.cli.common import OverwriteOption
from singlepixel.cli.flags import add_option_flags, format_flags, replace_keywords_with_flags
from singlepixel.diagnostics.report import Report
from singlepixel.pipeline.loading import load_run
from singlepixel.pipeline.options import FILE_OPTION_GROUPS, RUN_OPTION_GROUPS
from singlepixel.reporting.run_plots import plot_diagnosis


def _format_json(report: Report) -> str:
    findings = [
        {
            "kind": f.kind,
            "message": replace_keywords_with_flags(f.message),
            "fix": format_flags(f.fix),
            "action": f.action,
        }
        for f in report.findings
    ]
    fix = " ".join(finding["fix"] for finding in findings if finding["fix"])
    estimates = {key: None if isnan(value := getattr(report, key)) else value for key in ("noise", "offset", "snr_db")}
    return json.dumps({"findings": findings, "fix": fix, **estimates}, indent=1)


@add_option_flags(*FILE_OPTION_GROUPS, *RUN_OPTION_GROUPS)
def diagnose_run(
    keywords: dict[str, Any],
    readings: Annotated[Path, Argument(help=input_options.READINGS_HELP)],
    patterns: input_options.RunPatternsOption = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    plot: Annotated[
        Path | None, Option(help="Write a PNG of the readings and the image before and after fixes.")
    ] = None,
    trace_plot: input_options.TracePlotOption = None,
    save_readings: input_options.SaveReadingsOption = None,
    save_run: input_options.SaveRunOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Detect faults in a run, and print the flags that correct them.

    \b
    Examples:
      singlepixel diagnose readings.csv -p p.npz
      singlepixel diagnose readings.csv -p p.npz --json --plot report.png
    """
    validate_output_paths([plot, trace_plot, save_readings, save_run], [readings, patterns])
    run = load_run(readings, patterns, **keywords)
    with begin_write_transaction():
        input_options.write_auxiliary_outputs(run, trace_plot, save_readings, save_run, overwrite)
        report = run.diagnose()
        if plot:
            plot_diagnosis(run, report, plot)
    echo(_format_json(report) if as_json else replace_keywords_with_flags(str(report)))
