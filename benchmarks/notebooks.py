"""Time the notebook views, pickling and the lifetime on a small and a large cube of time bins.

python benchmarks/notebooks.py [--sizes 32 256]
"""

import argparse
import pickle
import time

import lifetime
import numpy as np

import singlepixel as sp


def measure_cpu_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def measure_tasks(size):
    """Return the CPU time of each task."""
    rng, patterns = np.random.default_rng(0), sp.hadamard(size, 0.25, coding="pairs")
    intensity, lifetimes = lifetime.create_scene(size, rng, has_background=True)
    cube = np.stack([lifetime.simulate_decays(row).T for row in lifetimes], axis=1) * intensity
    counts = rng.poisson(100 * patterns.forward(cube).clip(0))
    run = sp.Run(counts, patterns, bin_width=lifetime.PERIOD / lifetime.BIN_COUNT)
    result = run.reconstruct()
    tasks = {
        "reconstruction": run.reconstruct,
        "lifetime": lambda: result.lifetime,
        "display": result._repr_html_,
        "xarray": result.to_xarray,
        "pickling": lambda: pickle.loads(pickle.dumps(result)),
        "concatenation": lambda: sp.concatenate([patterns[:100], patterns[100:]]),
    }
    return {name: measure_cpu_seconds(task) for name, task in tasks.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 256])
    measure_tasks(16)  # loads the libraries
    for size in parser.parse_args().sizes:
        print(f"{size}x{size}:", ", ".join(f"{name} {seconds:.3f} s" for name, seconds in measure_tasks(size).items()))
