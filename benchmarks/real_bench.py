"""The success rate of the command on simulated runs with realistic faults, following its printed fixes.

python benchmarks/real_bench.py PHOTOS [--part faulty] [--runs 96] [--seed 0] [--kinds flicker,drift] [--list]

PSNR is taken after fitting a positive gain and an offset, and capped at 40 dB. A faulty run is right if it ends within
1 dB of the same run without its faults, by default or after following the printed fix once. It is silently wrong if it
exits 0, 3 dB or more below, with none of its faults named. Run N of a seed is the same whatever the count.
"""

import argparse
import contextlib
import io
import json
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import real_bench_physics as physics

import singlepixel as sp
from singlepixel.cli import main

FILES = ("run.npy", "-p", "patterns.npz")


def run_command(*arguments):
    """Return whether the command exited 0, its standard output, and all of its output."""
    out, err = io.StringIO(), io.StringIO()
    with mock.patch("sys.argv", ["singlepixel", *arguments]), contextlib.redirect_stdout(out):
        try:
            with contextlib.redirect_stderr(err):
                code = main()
        except SystemExit as stop:
            code = stop.code
        except Exception:
            code = f"CRASH {traceback.format_exc(-1)}"
            print(code, file=sys.stderr)
    return not code, out.getvalue(), f"{err.getvalue()}{out.getvalue()}{code or ''}"


def compute_affine_psnr(image, scene):
    image, scene = image.ravel() - image.mean(), scene.ravel() - scene.mean()
    gain = max(0, image @ scene) / (image @ image + 1e-300)  # a negative image must not score
    return float(-10 * np.log10(max(np.mean((gain * image - scene) ** 2), 1e-4)))


def save_run(values, patterns):
    np.save(FILES[0], values)
    patterns.save(FILES[2])


def run_reconstruction(scene, *flags):
    """Return the PSNR of the saved run's image, or None if the command stopped, and the command's output."""
    has_succeeded, _, output = run_command("reconstruct", *FILES, "-o", "image.npy", *flags)
    image = np.load("image.npy").astype(float) if has_succeeded else None
    if has_succeeded and image.shape != scene.shape:  # interpreted as a video
        return 0.0, output
    return compute_affine_psnr(image, scene) if has_succeeded else None, output


def compute_reference_psnr(scene, values, patterns):
    """Return the PSNR of a fault-free run."""
    save_run(values, patterns)
    return run_reconstruction(scene)[0] or run_reconstruction(scene, "--no-check")[0]


@dataclass
class RunOutcome:
    loss: float | None
    """The final PSNR loss in dB; None if the command still stops."""
    finding_kinds: tuple[str, ...] = ()
    fix: str = ""
    output: str = ""

    def is_within(self, limit):
        return self.loss is not None and self.loss <= limit

    def __str__(self):
        status = f"stopped: {' '.join(self.output.split())[:200]}" if self.loss is None else f"{self.loss:.1f} dB down"
        return f"named {','.join(self.finding_kinds) or 'nothing'}; followed {self.fix[:80] or 'nothing'}; {status}"


def run_user_workflow(scene, expected_psnr, limit, *flags):
    """Reconstruct, and if the loss exceeds `limit` dB, apply the printed fix once and keep the better image."""
    first, output = run_reconstruction(scene, *flags)
    if first is not None and expected_psnr - first <= limit:
        return RunOutcome(expected_psnr - first)
    has_succeeded, report, _ = run_command("diagnose", *FILES, "--json", *flags)
    findings = json.loads(report)["findings"] if has_succeeded else []
    fix = " ".join(dict.fromkeys(finding["fix"] for finding in findings if finding["fix"] and finding["fix"] in output))
    second, output = run_reconstruction(scene, *flags, *shlex.split(fix)) if fix else (None, output)
    loss = min((expected_psnr - score for score in (first, second) if score is not None), default=None)
    return RunOutcome(loss, tuple(finding["kind"] for finding in findings), fix, output)


def iter_seeded_runs(options, runs):
    """Yield each run's index and its own random generator."""
    for index in options.only or range(options.runs or runs):
        yield index, np.random.default_rng([options.seed, index])


def draw_scene(options, rng):
    path = options.photos[rng.integers(len(options.photos))]
    return (
        (path.stem, physics.load_photo(path)) if rng.random() < 0.6 else ("cut-out", physics.create_letter_scene(rng))
    )


def draw_faults(index, options, rng):
    """Return a pattern family and fault kinds. The first kind cycles; some runs have a random second kind."""
    cycle = options.kinds or physics.FAULTS
    first = cycle[index % len(cycle)]
    families = [family for family in options.patterns if family in physics.REQUIRED_FAMILIES.get(first, family)]
    family = str(rng.choice(families or physics.REQUIRED_FAMILIES[first]))
    others = [
        kind for kind in physics.FAULTS if kind != first and family in physics.REQUIRED_FAMILIES.get(kind, family)
    ]
    second, is_double = str(rng.choice(others)), rng.random() < options.doubles
    return family, (first, second)[: 1 + is_double]


def benchmark_faulty(options):
    run_counts, successes, silent_count = Counter(), Counter(), 0
    for index, rng in iter_seeded_runs(options, 260):
        (name, scene), (family, kinds) = draw_scene(options, rng), draw_faults(index, options, rng)
        run, fault_free = physics.simulate_faulty_run(scene, family, kinds, rng)
        expected_psnr = compute_reference_psnr(scene, fault_free, run.shown)
        save_run(run.values, run.declared)
        outcome = run_user_workflow(scene, expected_psnr, 1)
        is_silent = outcome.loss is not None and outcome.loss >= 3 and not set(kinds) & set(outcome.finding_kinds)
        groups = ["all", *kinds, family, "singly" if len(kinds) == 1 else "two at a time"]
        run_counts.update(groups)
        successes.update(groups * outcome.is_within(1))
        silent_count += is_silent
        if options.list and not outcome.is_within(1):
            print(f"{index}{' SILENT' * is_silent}: {name}, {family}, {' + '.join(run.description)}: {outcome}")
    runs = run_counts["all"]
    print(f"Faulty runs that end right: {successes['all']} of {runs}, {successes['all'] / runs:.0%} (target 90%)")
    print(f"Faulty runs that are silently wrong: {silent_count} of {runs}, {silent_count / runs:.1%} (target 2%)")
    for groups in (physics.FAULTS, physics.FAMILIES, ("singly", "two at a time")):
        print(
            "  " + ", ".join(f"{group} {successes[group]}/{run_counts[group]}" for group in groups if run_counts[group])
        )


def benchmark_healthy(options):
    cycle, failures = options.kinds or physics.TEST_TARGETS, []
    for index, rng in iter_seeded_runs(options, 48):
        kind, family, rate = cycle[index % len(cycle)], str(rng.choice(options.patterns)), rng.choice([0.1, 0.2])
        scene, patterns = physics.create_test_target(kind, rng), physics.create_patterns(family, float(rate))
        signal = physics.compute_ideal_readings(scene, patterns)
        noise = rng.choice([physics.RELATIVE_NOISE * signal.mean(), 0.1, 1.0])
        save_run(signal + noise * rng.standard_normal(len(signal)), patterns)
        failures.append(False)
        for method in ("best", "tv"):
            oracle = run_reconstruction(scene, "-m", method, "--noise", str(noise), "--no-check")[0]
            score, output = run_reconstruction(scene, "-m", method)
            if score is None or oracle - score >= 1.5:
                failures[-1] = True
                if options.list:
                    status = "stopped" if score is None else f"{score:.1f} dB for {oracle:.1f}"
                    excerpt = " ".join(output.split())[:200]
                    case = f"{kind}, {family} at {rate}, noise {noise:.2g}, {method}"
                    print(f"{index}: {case}: {status}: {excerpt}")
    print(f"Healthy but awkward runs that are stopped or 1.5 dB down: {sum(failures)} of {len(failures)} (target 0)")


def benchmark_traces(options):
    tally = Counter()
    for index, rng in iter_seeded_runs(options, 80):
        (name, scene), family = draw_scene(options, rng), str(rng.choice(options.patterns))
        patterns = physics.create_patterns(family)
        samples, ideal, description = physics.simulate_raw_trace(
            physics.compute_ideal_readings(scene, patterns), rng, options.kinds
        )
        expected_psnr = compute_reference_psnr(scene, ideal, patterns)
        save_run(samples, patterns)
        outcome = run_user_workflow(scene, expected_psnr, 1.5, "--trace")
        tally["right" if outcome.is_within(1.5) else "stopped" if outcome.loss is None else "wrong"] += 1
        if options.list and not outcome.is_within(1.5):
            print(f"{index}: {name}, {family}, {description}: {outcome}")
    print(
        f"Untriggered traces within 1.5 dB of ideal readings: {tally['right']} of {tally.total()} (target 95%); "
        f"{tally['stopped']} stop, and {tally['wrong']} exit 0 (target 0)"
    )


def benchmark_speed(options):
    for side in (128, 1024):
        patterns, rng = sp.hadamard(side, 0.2), np.random.default_rng(options.seed)
        signal = patterns.forward(physics.load_photo(options.photos[0], side))
        save_run(signal + physics.RELATIVE_NOISE * signal.mean() * rng.standard_normal(len(signal)), patterns)

        def measure_seconds(*flags):
            start_time = time.perf_counter()
            arguments = [sys.executable, "-m", "singlepixel", "reconstruct", *FILES, "-o", "image.npy", *flags]
            subprocess.run(arguments, check=True, capture_output=True)
            return time.perf_counter() - start_time

        checked, base = np.median(
            [(measure_seconds(), measure_seconds("--no-check")) for _ in range(options.runs or 5)], axis=0
        )
        print(f"The check at {side}x{side}: {checked:.2f} s over {base:.2f} s, {checked / base:.2f}x (target 1.35x)")


PARTS = {"faulty": benchmark_faulty, "healthy": benchmark_healthy, "traces": benchmark_traces, "speed": benchmark_speed}


def parse_arguments():
    def split_names(text):
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "photos", type=lambda directory: sorted(Path(directory).resolve().iterdir()), help="a directory"
    )
    parser.add_argument("--part", choices=PARTS, help="all, unless given")
    parser.add_argument("--runs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=lambda text: [*map(int, split_names(text))], help="run numbers, with commas")
    kinds = {"faulty": physics.FAULTS, "healthy": physics.TEST_TARGETS, "traces": physics.TRACE_FAULTS}
    parser.add_argument("--kinds", type=split_names, default=[], help=f"with commas; for each part, {kinds}")
    parser.add_argument("--patterns", type=split_names, default=physics.FAMILIES, help=f"some of {physics.FAMILIES}")
    parser.add_argument("--doubles", type=float, default=1 / 3, help="the fraction of faulty runs with a second fault")
    parser.add_argument("--list", action="store_true", help="print each failure")
    parser.add_argument("--keep", type=Path, help="a directory in which to leave the last run's files")
    options = parser.parse_args()
    if set(options.kinds) - set(kinds.get(options.part, ())) or set(options.patterns) - set(physics.FAMILIES):
        parser.error("--kinds must be kinds of the --part, and --patterns known families")
    return options


if __name__ == "__main__":
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary_directory:
        (directory := Path(options.keep or temporary_directory)).mkdir(exist_ok=True)
        with contextlib.chdir(directory):
            for part in [PARTS[options.part]] if options.part else PARTS.values():
                part(options)
