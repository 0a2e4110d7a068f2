"""Compare the default network in float32 with its convolutions in int8, with static scales: CPU time and PSNR.

    OMP_NUM_THREADS=1 python benchmarks/quantization.py PHOTOS [--method best]

The first and the last convolution of each stage and the residual sums stay in float32. Weights have 7 bits and one
scale per channel, because 8 bits saturate AVX2's multiply-add. It needs the `onnx` package.
"""

import argparse
import copy
import logging
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from quality import MAX_PSNR, load_photos, print_table

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.simulation.scenes import SCENE_GENERATORS, generate_lab_scene
from singlepixel.solvers.model import STAGE_INPUTS

SIDE, RATE, NOISE_LEVELS = 64, 0.1, (0, 0.5)
CALIBRATION_COUNT, TEST_COUNT = 2, 4
"""Scenes of each kind."""


class CalibrationInputs(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self._iterator = iter(inputs)

    def get_next(self):
        return next(self._iterator, None)


def create_inputs(planes, summary, memory):
    return dict(zip(STAGE_INPUTS[1:], (planes, summary, *memory), strict=False))


def extract_stage(model_path, stage_index, input_names, path):
    """Write one stage as a graph without branches or 1x1 pooling, and return the names of its convolutions."""
    model = onnx.load(model_path)
    del model.metadata_props[:], model.graph.input[0]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(stage_index), "stage"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type == "MaxPool":
            node.op_type = "Identity"
            del node.attribute[:]
    del model.graph.input[len(input_names) :]
    onnx.save(model, path)
    return [node.name for node in model.graph.node if node.op_type == "Conv"]


def replace_stages(reconstructor, run_stage):
    """Return a copy of `reconstructor` whose network is the function `run_stage`."""
    reconstructor = copy.copy(reconstructor)
    reconstructor.solver = copy.copy(reconstructor.solver)
    reconstructor.solver.network = SimpleNamespace(run_stage=run_stage)
    return reconstructor


def quantize_stages(reconstructors, scenes, directory):
    """Return a `run_stage` function with int8 convolutions, whose scales span their activations for `scenes`."""
    model, inputs, sessions = reconstructors[0].model, defaultdict(list), {}

    def record_stage(stage_index, *arguments):
        inputs[stage_index].append(create_inputs(*arguments))
        return model.run_stage(stage_index, *arguments)

    for reconstructor, noise in zip(reconstructors, NOISE_LEVELS, strict=True):
        replace_stages(reconstructor, record_stage)(sp.simulate(scenes, reconstructor.patterns, noise))
    options, path = onnxruntime.SessionOptions(), directory / "stage.onnx"
    options.intra_op_num_threads = 1
    for stage_index, examples in inputs.items():
        convolutions = extract_stage(model.path, stage_index, examples[0], path)
        activations = [node.name for node in onnx.load(path).graph.node if node.op_type == "Relu"]
        quantization.quantize_static(
            path,
            path,
            CalibrationInputs(examples),
            quantization.QuantFormat.QOperator,
            ["Conv", "Relu"],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=convolutions[1:-1] + activations,
        )
        sessions[stage_index] = onnxruntime.InferenceSession(path, options)
    return lambda stage_index, *arguments: sessions[stage_index].run(None, create_inputs(*arguments))


def measure_cpu_seconds(function, argument):
    start = time.process_time()
    function(argument)
    return time.process_time() - start


def measure_speedup(method, scene, run_stage):
    """Return the CPU time of a frame in float32 over that in int8."""
    patterns = sp.hadamard(len(scene), RATE)
    readings, reconstructor = sp.simulate(scene, patterns), sp.Reconstructor(patterns, method)
    pair = reconstructor, replace_stages(reconstructor, run_stage)
    seconds = [[measure_cpu_seconds(solve, readings) for solve in pair] for _ in range(1024 // len(scene))]
    return np.divide(*np.min(seconds, axis=0))


def compute_psnr_loss(reconstructor, scenes, noise, run_stage):
    """Return the mean PSNR in float32 minus that in int8."""
    readings = sp.simulate(scenes, reconstructor.patterns, noise)
    images = (solve(readings) for solve in (reconstructor, replace_stages(reconstructor, run_stage)))
    return np.subtract(*(np.minimum(compute_psnr(batch, scenes), MAX_PSNR).mean() for batch in images))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--method", choices=("best", "fast"), default="best")
    arguments, rng, count = parser.parse_args(), np.random.default_rng(0), CALIBRATION_COUNT + TEST_COUNT
    logging.disable(logging.WARNING)
    kinds = {"photos": load_photos(arguments.photos, SIDE, count)}
    kinds |= {kind: np.stack([generate_lab_scene(kind, SIDE, rng) for _ in range(count)]) for kind in SCENE_GENERATORS}
    pattern_sets = sp.hadamard(SIDE, 3 * RATE), sp.bernoulli(SIDE, RATE)
    reconstructors = [sp.Reconstructor(patterns, arguments.method) for patterns in pattern_sets]
    with tempfile.TemporaryDirectory() as name:
        calibration_scenes = np.concat([scenes[:CALIBRATION_COUNT] for scenes in kinds.values()])
        run_stage = quantize_stages(reconstructors, calibration_scenes, Path(name))
    for side in (64, 256):
        speedup = measure_speedup(arguments.method, load_photos(arguments.photos, side, 1)[0], run_stage)
        print(f"{side}x{side}: int8 is {speedup:.2f} times as fast")
    cases = list(zip(reconstructors, NOISE_LEVELS, strict=True))
    rows = {
        kind: [compute_psnr_loss(solve, scenes[CALIBRATION_COUNT:], noise, run_stage) for solve, noise in cases]
        for kind, scenes in kinds.items()
    }
    print_table("Loss in dB", ["Hadamard 30%, exact", "Bernoulli 10%, noise 0.5"], rows)
