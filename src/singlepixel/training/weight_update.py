"""Writing a model file that differs from an existing one only in its weights, which needs no tracing."""

import base64
from pathlib import Path

import onnx
from torch import nn

from singlepixel.atomic_write import open_atomic
from singlepixel.networks.weights import get_stored_weights
from singlepixel.solvers.model import ModelCard, build_model_metadata

_HEAD_PREFIX = "error_heads."


def write_updated_model(source: Path, network: nn.Module, card: ModelCard, output: Path) -> None:
    """Copy the default-network file `source` to `output`, with the weights of `network` and a new `card`."""
    model, weights = onnx.load(source), get_stored_weights(network)
    heads = {
        entry.key.removeprefix(_HEAD_PREFIX): onnx.load_from_string(base64.b64decode(entry.value))
        for entry in model.metadata_props
        if entry.key.startswith(_HEAD_PREFIX)
    }
    for tensor in (tensor for part in (model, *heads.values()) for tensor in part.graph.initializer):
        if tensor.name in weights:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name].cpu().numpy().astype(dtype), tensor.name))
    serialized = {method: head.SerializeToString() for method, head in heads.items()}
    onnx.helper.set_model_props(model, build_model_metadata(card, None, serialized))
    with open_atomic(output) as stream:
        stream.write(model.SerializeToString())
