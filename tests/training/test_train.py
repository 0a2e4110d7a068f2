import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from safetensors.torch import save_file
from skimage import data

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.networks.weights import ARCHITECTURES, load_network
from singlepixel.solvers.model import load_model
from singlepixel.solvers.pretrained import list_pretrained_models
from singlepixel.training import export
from singlepixel.training.perceptual import PerceptualFeatures
from singlepixel.training.train import train

BLOCK_PATTERNS, RANDOM_PATTERNS = sp.block(32, masks=sp.BCS_UNET_MASKS), sp.bernoulli(16, 0.5)
VGG_CONV_INDICES = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A directory with small photos, a pattern file, and a narrow random network with VGG19's weight names."""
    path, rng = tmp_path_factory.mktemp("training"), np.random.default_rng(0)
    camera = data.camera()[::4, ::4]
    np.save(path / "photos.npy", [camera[y : y + 48, x : x + 48] for y, x in rng.integers(0, 80, (40, 2))])
    BLOCK_PATTERNS.save(path / "blocks.npz")
    torch.manual_seed(0)
    kernels = {f"features.{index}.weight": torch.randn(8, 8 if index else 3, 3, 3) / 6 for index in VGG_CONV_INDICES}
    save_file(kernels, path / "vgg.safetensors")
    return path


@pytest.fixture(scope="module", autouse=True)
def cached_tracing():
    """Trace each architecture once. Tracing takes most of a short run, and its graph has the weights as inputs."""
    graphs, export_graph = {}, export._export_graph

    def export_graph_once(module, examples, *arguments):
        key = repr((module, [example.shape for example in examples], arguments))
        if key not in graphs:
            graphs[key] = export_graph(module, examples, *arguments)
        return graphs[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "_export_graph", export_graph_once)
        yield


@pytest.fixture
def photos(data_directory):
    return data_directory / "photos.npy"


def read_weights(path):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}


def build_train_arguments(data_directory, output):
    paths = [f"{data_directory}/photos.npy", "-p", f"{data_directory}/blocks.npz", "-o", str(output)]
    return ["train", *paths, "--network", "bcs-unet", "--steps", "20", "--batch", "4", "--cpu"]


@pytest.mark.parametrize("network", [name for name in ARCHITECTURES if name != "default"])
def test_train_improves_psnr_and_exports_equivalent_onnx(network, data_directory, photos, tmp_path):
    patterns = BLOCK_PATTERNS if network in ("bcs-unet", "scsnet", "reconnet") else RANDOM_PATTERNS
    output, perceptual = tmp_path / "model.onnx", str(data_directory / "vgg.safetensors")
    steps, width = 80 if network == "bcs-unet" else 30, 16 if network == "spi-gan" else 64
    card = train(photos, output, patterns, network=network, steps=steps, batch=4, perceptual=perceptual, width=width)
    record = card.training[-1]
    assert record["curve"][-1]["psnr"] > record["curve"][0]["psnr"] + 1
    assert record["perceptual"] == ("vgg.safetensors" if network == "spi-gan" else None)
    assert list(output.with_suffix(".run").glob("events.out.tfevents*"))
    assert {value.dtype for value in read_weights(output).values()} >= {np.dtype(np.float16)}
    readings = np.abs(patterns.forward(np.eye(patterns.shape[0])[None] + 0.3))
    reconstructor = sp.Reconstructor(patterns, output)
    torch_images = reconstructor._solve_batch(torch.tensor(readings))[0]
    assert_allclose(reconstructor(readings), torch_images, rtol=1e-5, atol=1e-3, equal_nan=False)


def test_train_default_network_from_scratch(photos, tmp_path):
    output = tmp_path / "model.onnx"
    curve = train(photos, output, steps=30, batch=4).training[-1]["curve"]
    assert curve[-1]["psnr"] > curve[0]["psnr"] + 0.1
    assert str(Path.cwd()).encode() not in output.read_bytes()
    assert sp.reconstruct(np.ones(len(RANDOM_PATTERNS)), RANDOM_PATTERNS, "fast", model=output).shape == (16, 16)


def test_train_with_patterns_fine_tunes_pretrained_model(data_directory, photos, run_cli, load_test_image):
    run_cli(f"train {photos} -p {data_directory}/blocks.npz -o tuned.onnx --minutes 0.02 --batch 2")
    assert load_model("tuned.onnx").card.training[:-1] == load_model(list_pretrained_models()["default"]).card.training
    scene = load_test_image()
    images = (sp.reconstruct(BLOCK_PATTERNS.forward(scene), BLOCK_PATTERNS, m) for m in ("tuned.onnx", "best"))
    tuned_psnr, pretrained_psnr = (compute_psnr(image, scene) for image in images)
    assert_allclose(tuned_psnr, pretrained_psnr, rtol=0, atol=1.5)


def test_train_partial_recipes_freeze_other_modules(photos, tmp_path, load_test_image):
    tuned, calibrated, patterns = tmp_path / "tuned.onnx", tmp_path / "calibrated.onnx", sp.hadamard(32, 0.25)
    readings = patterns.forward(load_test_image())

    def reconstruct_with_error(method, model=None):
        reconstructor = sp.Reconstructor(patterns, method, model=model)
        return reconstructor(readings), sp.error_map(reconstructor, readings)

    card = train(photos, tuned, patterns, recipe="fast", steps=2, batch=2, learning_rate=1e-5)
    assert card.settings["error_heads"] == ["best"]
    assert_array_equal(reconstruct_with_error("best", tuned), reconstruct_with_error("best"))
    tuned_image, tuned_error = reconstruct_with_error("fast", tuned)
    assert not np.array_equal(tuned_image, reconstruct_with_error("fast")[0])
    # Without an error head for `fast`, its error is estimated relative to the pretrained model.
    assert np.all(tuned_error >= reconstruct_with_error("best")[1])

    card = train(photos, calibrated, patterns, recipe="error", init=str(tuned), steps=20, batch=2)
    assert card.settings["error_heads"] == ["best", "fast"]
    image, error = reconstruct_with_error("fast", calibrated)
    assert_array_equal(image, tuned_image)
    assert 1 / 3 < np.sqrt(np.mean(error**2) / np.mean((image - load_test_image()) ** 2)) < 3


def test_train_plateau_schedule_halves_rate_and_stops_early(photos, tmp_path, monkeypatch):
    scores, factors, biases = iter([10, 12, 11, 11, 11, 11, 11, 20]), [], []

    def record_step(task, progress, factor):
        factors.append(factor)
        biases.append(task.network[2].output[1].bias.item())

    monkeypatch.setattr("singlepixel.training.loop.compute_psnr", lambda *images: np.array(next(scores)))
    monkeypatch.setattr("singlepixel.training.task.TrainingTask.update_learning_rates", record_step)
    # With a batch of all 32 training images, each step is one epoch.
    train(photos, tmp_path / "m.onnx", BLOCK_PATTERNS, network="bcs-unet", recipe="paper", batch=32)
    assert factors == [1, 1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16]
    assert read_weights(tmp_path / "m.onnx")["2.output.1.bias"] == np.float16(biases[2])  # as at the best score


def test_train_resumes_killed_run_to_identical_weights(data_directory, photos, tmp_path):
    def start_training(name):
        command = [sys.executable, "-m", "singlepixel", *build_train_arguments(data_directory, tmp_path / name)]
        return subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"})

    killed = start_training("killed.onnx")
    while not (tmp_path / "killed.run/checkpoint.safetensors").exists():
        assert killed.poll() is None
        time.sleep(0.01)
    killed.kill()
    killed.communicate()
    with pytest.raises(ValueError, match="unfinished run with another"):
        train(photos, tmp_path / "killed.onnx", BLOCK_PATTERNS, network="bcs-unet", batch=4, seed=5)
    assert b"Resuming from step" in start_training("killed.onnx").communicate()[1]
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # as in the subprocesses, because the thread count changes the rounding
    train(photos, tmp_path / "reference.onnx", BLOCK_PATTERNS, network="bcs-unet", steps=20, batch=4, cpu=True)
    torch.set_num_threads(thread_count)
    assert_equal(read_weights(tmp_path / "killed.onnx"), read_weights(tmp_path / "reference.onnx"))


RANK_SCRIPT = """
import os
from safetensors.torch import save_file
from singlepixel.cli import main
from singlepixel.training.loop import TrainingLoop

run_training = TrainingLoop.run_training
def run_and_save_weights(loop):
    state = run_training(loop)
    weights = {name: value.detach().contiguous() for name, value in loop._task.named_parameters()}
    save_file(weights, f"rank{os.environ['RANK']}.safetensors", {"processes": str(loop._accelerator.num_processes)})
    return state
TrainingLoop.run_training = run_and_save_weights
main()
"""


def test_train_distributed_keeps_weights_equal_across_processes(data_directory, tmp_path):
    (tmp_path / "rank.py").write_text(RANK_SCRIPT)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--master-addr", "127.0.0.1", "--master-port", "29617", "rank.py"]
    subprocess.run([*command, *build_train_arguments(data_directory, "m.onnx")], cwd=tmp_path, check=True, timeout=200)
    assert (tmp_path / "rank0.safetensors").read_bytes() == (tmp_path / "rank1.safetensors").read_bytes()
    model = load_model(tmp_path / "m.onnx")
    assert model.card.training[-1]["hardware"].startswith("2 x")
    assert load_network(model.path, "bcs-unet", model.card.settings)


def test_train_raises_if_perceptual_download_fails(photos, tmp_path, monkeypatch):
    def fail_download(*arguments):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(ValueError, match=r"cannot download .*vgg19.*`perceptual=`"):
        train(photos, tmp_path / "m.onnx", RANDOM_PATTERNS, network="spi-gan", steps=1)


def test_perceptual_features_rejects_unknown_architecture(tmp_path):
    save_file({"other": torch.ones(1)}, tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match="neither VGG19 nor a ResNet"):
        PerceptualFeatures(str(tmp_path / "other.safetensors"), torch.device("cpu"))


@pytest.mark.parametrize(("as_authors", "side"), [(False, 4), (True, 8)])
def test_perceptual_features_truncates_vgg_at_expected_layer(data_directory, as_authors, side):
    extractor = PerceptualFeatures(str(data_directory / "vgg.safetensors"), torch.device("cpu"), as_authors)
    features = extractor(torch.rand(1, 1, 32, 32))
    assert (features.shape[-1], bool(features.min() < 0)) == (side, as_authors)  # the authors omit the last ReLU
