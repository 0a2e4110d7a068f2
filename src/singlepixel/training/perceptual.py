"""Pretrained features for the perceptual loss: VGG19 or a ResNet, from Hugging Face or a .safetensors file."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors

_VGG_CONV_INDICES = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23)
_VGG_POOLED_INDICES = (5, 10, 19)
_AUTHORS_VGG_DEPTH = 5
_HINT = "Name another with `perceptual=`, such as timm/resnet18.a1_in1k, or a local .safetensors file."


def _fetch_weights(source: str) -> Path:
    """Return the path of a local file, or download the Hugging Face model named `source`."""
    if Path(source).suffix == ".safetensors" or Path(source).exists():
        return Path(source)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # its errors come from several HTTP libraries
        raise InputError(
            f"cannot download the perceptual network {source} ({type(error).__name__}). {_HINT}"
        ) from error


class PerceptualFeatures:
    """A frozen feature extractor for (batch, 1, H, W) images. It is not a Module, so checkpoints omit it.

    VGG19 is truncated after its 11th convolution and activation, as in the SPI-GAN paper. With `as_authors` it follows
    the authors' code: the 5th convolution, before the activation, without input normalization. A ResNet is truncated
    after `layer2`.
    """

    def __init__(self, source: str, device: torch.device, as_authors: bool = False) -> None:
        path = _fetch_weights(source)
        with translate_read_errors(path, "a .safetensors file"):
            weights = load_file(path)
        self._is_vgg = all(f"features.{index}.weight" in weights for index in _VGG_CONV_INDICES)
        if not self._is_vgg and not {"conv1.weight", "bn1.weight", "layer2.0.conv2.weight"} <= weights.keys():
            raise InputError(f"{source} contains neither VGG19 nor a ResNet with torchvision's weight names. {_HINT}")
        prefixes = ("features.",) if self._is_vgg else ("conv1.", "bn1.", "layer1", "layer2")
        self._weights = {name: w.to(device, torch.float32) for name, w in weights.items() if name.startswith(prefixes)}
        self._as_authors = as_authors and self._is_vgg
        imagenet_statistics = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device)
        self._mean, self._std = imagenet_statistics[..., None, None]
        self._luma = torch.tensor([0.299, 0.587, 0.144], device=device)[:, None, None] / 1.03

    def __call__(self, images: Tensor) -> Tensor:
        rgb = images * self._luma if self._as_authors else (images - self._mean) / self._std
        return self._run_vgg(rgb) if self._is_vgg else self._run_resnet(rgb)

    def _apply_conv(self, features: Tensor, name: str, stride: int = 1) -> Tensor:
        kernel = self._weights[f"{name}.weight"]
        return functional.conv2d(features, kernel, self._weights.get(f"{name}.bias"), stride, kernel.shape[-1] // 2)

    def _apply_conv_bn(self, features: Tensor, conv_name: str, norm_name: str, stride: int) -> Tensor:
        keys = ("running_mean", "running_var", "weight", "bias")
        mean, variance, weight, bias = (self._weights[f"{norm_name}.{key}"] for key in keys)
        return functional.batch_norm(self._apply_conv(features, conv_name, stride), mean, variance, weight, bias)

    def _run_vgg(self, features: Tensor) -> Tensor:
        for index in _VGG_CONV_INDICES[: _AUTHORS_VGG_DEPTH if self._as_authors else None]:
            pooled = functional.max_pool2d(features, 2) if index in _VGG_POOLED_INDICES else features
            preactivation = self._apply_conv(pooled, f"features.{index}")
            features = preactivation.relu()
        return preactivation if self._as_authors else features

    def _run_resnet(self, features: Tensor) -> Tensor:
        features = functional.max_pool2d(self._apply_conv_bn(features, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in sorted({name.rsplit(".", 2)[0] for name in self._weights if name.endswith(".conv2.weight")}):
            stride = 2 if block == "layer2.0" else 1
            depth = 3 if f"{block}.conv3.weight" in self._weights else 2
            branch = features
            for layer in range(1, depth + 1):
                layer_stride = stride if layer == depth - 1 else 1
                branch = self._apply_conv_bn(branch, f"{block}.conv{layer}", f"{block}.bn{layer}", layer_stride)
                branch = branch.relu() if layer < depth else branch
            if f"{block}.downsample.0.weight" in self._weights:
                features = self._apply_conv_bn(features, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            features = (features + branch).relu()
        return features
