"""The model file format, and inference: through ONNX Runtime for NumPy arrays, and through torch for tensors."""

import base64
import hashlib
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from singlepixel.arrays import Array, is_tensor
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError, require_extra
from singlepixel.patterns import Patterns
from singlepixel.patterns.pattern_file import read_patterns

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 2**30
STAGE_INPUTS = ("stage", "planes", "summary", "fine_memory", "middle_memory")
ERROR_INPUTS = ("planes", "summary", "halfway_fine", "halfway_middle", "last_fine", "last_middle")
_SPIN_MICROSECONDS = 1000
"""How long ONNX Runtime's idle threads spin. This spans the gap between two stages of a small frame, whereas the
default spins for so long that it halves the speed of the NumPy code that follows."""
_EMPTY_MEMORY = [np.zeros((0, 0, 0, 0), np.float32)] * 2


@dataclass
class ModelCard:
    """The description that is stored in a model file. The field names are keys of that file."""

    network: str
    """The name of the architecture."""
    settings: dict[str, Any]
    """The architecture's constructor arguments."""
    training: list[dict[str, Any]] = field(default_factory=list)
    """The data, recipe and compute of each training run that produced these weights."""


def build_model_metadata(card: ModelCard, patterns: Patterns | None, error_heads: dict[str, bytes]) -> dict[str, str]:
    """Return the ONNX metadata of a model file.

    Each of `error_heads` is a serialized ONNX model of its own, so that reconstruction alone never has to load it.
    """
    metadata = {"format_version": str(FORMAT_VERSION), "card": json.dumps(asdict(card))}
    metadata |= {f"error_heads.{method}": base64.b64encode(head).decode() for method, head in error_heads.items()}
    if patterns:
        patterns.write_npz(stream := io.BytesIO())
        metadata["patterns"] = base64.b64encode(stream.getvalue()).decode()
    return metadata


@cache
def _get_blas_libraries(_is_scipy_loaded: bool) -> list[LibController]:
    """Return the loaded BLAS libraries. The argument is a cache key: SciPy is imported lazily, and has its own BLAS."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def use_single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread within the context. Its idle threads spin, which halves the speed of ONNX Runtime."""
    # threadpoolctl's own `limit` also queries each library's description, which takes 3% of a small frame's time.
    # A library that is already limited is left alone, so overlapping contexts of two threads cannot restore a 1.
    libraries = _get_blas_libraries("scipy.linalg" in sys.modules)
    thread_counts = [(library, count) for library in libraries if (count := library.num_threads) != 1]
    try:
        for library, _ in thread_counts:
            library.set_num_threads(1)
        yield
    finally:
        for library, thread_count in thread_counts:
            library.set_num_threads(thread_count)


def _open_session(content: bytes, path: Path) -> Any:
    """Return an ONNX Runtime session for the serialized model `content`. `path` is used only in the error message."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.spin_duration_us", str(_SPIN_MICROSECONDS))
    # The default thread count is the machine's core count, regardless of CPU affinity and of OMP_NUM_THREADS, by which
    # batch workers and cluster schedulers limit a process.
    if (thread_limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        options.intra_op_num_threads = int(thread_limit)
    elif hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) < (os.cpu_count() or 1):
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no narrower base class
        raise InputError(f"{path} is empty, truncated or not an ONNX model") from error


class TrainedModel:
    """A network loaded from the model file at `path`. Use `load_model`, which caches instances."""

    def __init__(self, path: Path) -> None:
        self.path, self._session = path, _open_session(path.read_bytes(), path)
        self._metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        if "card" not in self._metadata:
            raise InputError(f"{path} is not a singlepixel model; create one with `singlepixel train`")
        if (version := self._metadata.get("format_version")) != str(FORMAT_VERSION):
            raise InputError(f"{path} has model format {version}, which needs a newer singlepixel")
        self.card = ModelCard(**json.loads(self._metadata["card"]))
        self._torch_networks: dict[Any, Any] = {}
        self._bound_network: Any = None
        self._error_sessions: dict[str, Any] = {}

    @cached_property
    def patterns(self) -> Patterns | None:
        """The patterns that the model was trained for, or None if it accepts any patterns."""
        encoded = self._metadata.get("patterns")
        return read_patterns(io.BytesIO(base64.b64decode(encoded))) if encoded else None

    @cached_property
    def identity(self) -> dict[str, str]:
        """The file's name and SHA-256 digest, which identify the weights in a result's provenance."""
        with self.path.open("rb") as stream:
            return {"file": self.path.name, "sha256": hashlib.file_digest(stream, "sha256").hexdigest()}

    def __reduce__(self) -> tuple[Any, ...]:
        return load_model, (self.path,)  # a session cannot be copied or pickled

    def load_torch_network(self) -> Any:
        """Return a new torch module with this model's weights."""
        with require_extra("running a network on tensors"):
            from singlepixel.networks.weights import load_network
        return load_network(self.path, self.card.network, self.card.settings)

    def bind_torch_network(self, network: Any) -> "TrainedModel":
        """Return a copy of this model that runs the torch module `network` for tensors."""
        model = object.__new__(TrainedModel)
        vars(model).update(vars(self), _bound_network=network)
        return model

    def _get_torch_network(self, device: Any) -> Any:
        if self._bound_network is not None:
            return self._bound_network
        if device not in self._torch_networks:
            self._torch_networks[device] = self.load_torch_network().eval().requires_grad_(False).to(device)
        return self._torch_networks[device]

    def run_network(self, features: Array) -> Array:
        """Run a feed-forward network on the `features` from a `NetworkAdapter`."""
        if is_tensor(features):
            return self._get_torch_network(features.device)(features)
        return self._session.run(None, {"features": features})[0]

    def run_stage(self, stage_index: int, planes: Array, summary: Array, memory: list[Array]) -> list[Array]:
        """Run one stage of the unrolled network, and return ``[update, log_scales, *memory]``."""
        if is_tensor(planes):
            return self._get_torch_network(planes.device)(stage_index, planes, summary, memory)
        values = (np.array(stage_index, np.int64), planes, summary, *(memory or _EMPTY_MEMORY))
        return self._session.run(None, dict(zip(STAGE_INPUTS, values, strict=True)))

    def has_error_head(self, method: str) -> bool:
        """Return whether the model can predict the error of `method`, which is "best" or "fast"."""
        return f"error_heads.{method}" in self._metadata

    def run_error_head(self, method: str, features: list[Array]) -> Array:
        """Return the logarithm of each pixel's relative error, from the result of `compute_error_features`."""
        if is_tensor(features[0]):
            return self._get_torch_network(features[0].device).error_heads[method](*features)
        if method not in self._error_sessions:
            content = base64.b64decode(self._metadata[f"error_heads.{method}"])
            self._error_sessions[method] = _open_session(content, self.path)
        return self._error_sessions[method].run(None, dict(zip(ERROR_INPUTS, features, strict=True)))[0]


@lru_cache(maxsize=8)
def _load_cached_model(path: Path, _cache_key: tuple[int, int]) -> TrainedModel:
    return TrainedModel(path)


def load_model(path: PathLike) -> TrainedModel:
    """Load the model file at `path`. The result is cached until the file's modification time or size changes."""
    try:
        status = Path(path).stat()
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    if status.st_size > MAX_MODEL_BYTES:
        raise InputError(f"the model {path} has {status.st_size} bytes, which exceeds the limit of 1 GiB")
    return _load_cached_model(Path(path).resolve(), (status.st_mtime_ns, status.st_size))
