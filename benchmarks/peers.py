"""Baselines from spyrit and deepinv, with the same Hadamard patterns. Their networks have untrained weights."""

import deepinv
import numpy as np
import torch
from spyrit.core.inverse import TikhonovMeasurementPriorDiag
from spyrit.core.meas import HadamSplit2d
from spyrit.core.nnet import Unet
from spyrit.core.prep import Unsplit
from spyrit.core.recon import PinvNet

import singlepixel as sp
from singlepixel.inference.prior import apply_prior_covariance

torch.set_grad_enabled(False)


def _to_batch(images, rate):
    """Return `images` as a (batch, 1, side, side) tensor, their side, and the number of patterns."""
    side = images.shape[-1]
    return torch.tensor(images).float().reshape(-1, 1, side, side), side, round(rate * side * side)


def _measure_with_deepinv(images, rate):
    batch, side, count = _to_batch(images, rate)
    physics = deepinv.physics.SinglePixelCamera(count, (1, side, side), ordering="xy")
    return physics(batch), physics


# Each function simulates the readings of (..., side, side) images, and returns a function that reconstructs them.


def prepare_deepinv_tv(images, rate, weight=0.005):
    inputs = _measure_with_deepinv(images, rate)
    fista = deepinv.optim.optim_builder(
        "FISTA",
        max_iter=100,
        prior=deepinv.optim.TVPrior(n_it_max=20),
        data_fidelity=deepinv.optim.L2(),
        params_algo={"stepsize": 1.0, "lambda": weight, "a": 3},
    )
    return lambda: fista(*inputs)


def prepare_deepinv_ram(images, rate):
    inputs, ram = _measure_with_deepinv(images, rate), deepinv.models.RAM(pretrained=False).eval()
    return lambda: ram(*inputs)


def prepare_spyrit_pinv_net(images, rate):
    batch, side, count = _to_batch(images, rate)
    split = HadamSplit2d(side, count)
    network, pairs = PinvNet(split, Unsplit(), denoi=Unet()).eval(), split(batch)
    return lambda: network.reconstruct(pairs)


def prepare_spyrit_completion(images, rate):
    """Prepare spyrit's Tikhonov completion, with the covariance of singlepixel's prior in place of its download."""
    batch, side, count = _to_batch(images, rate)
    full_basis = sp.hadamard(side, order="xy", coding="signed")
    split = HadamSplit2d(side, count, torch.tensor(sp.to_spyrit(full_basis)[0]))
    covariance = full_basis.measure(apply_prior_covariance(full_basis.backproject(np.eye(len(full_basis)))))
    completion = TikhonovMeasurementPriorDiag(split, torch.tensor(covariance).float())
    differences = Unsplit()(split(batch))
    return lambda: completion.forward_no_prior(differences, 0 * differences).reshape(batch.shape)
