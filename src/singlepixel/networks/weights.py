"""The registry of architectures, and loading of their weights from an ONNX model file."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import nn

from singlepixel.errors import InputError
from singlepixel.networks.bcs_unet import BcsUnet
from singlepixel.networks.deepghost import DeepGhost
from singlepixel.networks.dlgi import Dlgi
from singlepixel.networks.gidl import Gidl
from singlepixel.networks.reconnet import ReconNet
from singlepixel.networks.scsnet import ScsNet
from singlepixel.networks.spi_gan import SpiGanGenerator
from singlepixel.networks.unrolled import UnrolledNetwork

ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    "default": UnrolledNetwork,
    "spi-gan": SpiGanGenerator,
    "bcs-unet": BcsUnet,
    "reconnet": ReconNet,
    "scsnet": ScsNet,
    "deepghost": DeepGhost,
    "dlgi": Dlgi,
    "gidl": Gidl,
}


def get_stored_weights(network: nn.Module) -> dict[str, torch.Tensor]:
    """Return the state that a model file stores: everything except batch normalization's step counters."""
    return {name: value for name, value in network.state_dict().items() if value.is_floating_point()}


def load_network(path: Path, name: str, settings: dict[str, Any]) -> nn.Module:
    """Build ``ARCHITECTURES[name](**settings)`` and load its weights from the ONNX file `path`."""
    network = ARCHITECTURES[name](**settings)
    model = onnx.load(path, load_external_data=False)
    heads = [entry.value for entry in model.metadata_props if entry.key.startswith("error_heads.")]
    models = [model, *(onnx.load_from_string(base64.b64decode(head)) for head in heads)]
    initializers = {tensor.name: tensor for submodel in models for tensor in submodel.graph.initializer}
    for key, value in get_stored_weights(network).items():
        if key not in initializers or tuple(initializers[key].dims) != value.shape:
            raise InputError(f"{path} does not match {name}: the weight {key} is missing or not {[*value.shape]}")
        value.copy_(torch.tensor(onnx.numpy_helper.to_array(initializers[key])))
    return network
