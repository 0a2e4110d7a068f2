"""
Learning masks for digits
=========================

Masks that require gradients receive them through ``forward`` and ``adjoint``. Sixteen grey masks, learned together
with a linear decoder, capture more of a digit than the first sixteen Hadamard patterns.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from PIL import Image, ImageDraw

import singlepixel as sp


def draw_digit(digit):
    canvas = Image.new("L", (64, 64))
    ImageDraw.Draw(canvas).text(rng.normal(32, 1.5, 2), str(digit), 255, anchor="mm", font_size=64, stroke_width=2)
    return np.asarray(canvas.rotate(rng.normal(0, 5)).reduce(4), np.float32) / 255


rng = np.random.default_rng(0)
training, test = torch.tensor(np.array([draw_digit(index % 10) for index in range(108)])).split([100, 8])

masks = torch.tensor(rng.random((16, 16, 16), np.float32), requires_grad=True)
learned, hadamard = sp.custom(masks), sp.hadamard(16, count=16)
for _ in range(100):
    # Each step fits the linear decoder by least squares, and moves the masks down the gradient of its error.
    readings = learned.forward(training)
    decoder = torch.linalg.solve(readings.T @ readings, readings.T @ training.flatten(1))
    (gradient,) = torch.autograd.grad((readings @ decoder - training.flatten(1)).square().mean(), masks)
    masks.data = (masks.data - 0.03 * gradient / gradient.std()).clip(0, 1)  # a display shows 0 to 1

rows = {"Scene": test, "Learned masks": masks.detach()[:8]}
for name, patterns in (("Hadamard", hadamard), ("Learned", learned)):
    decoder = torch.linalg.lstsq(patterns.forward(training).detach(), training.flatten(1)).solution
    images = (patterns.forward(test).detach() @ decoder).reshape(test.shape)
    rows[f"{name}, {-10 * (images - test).square().mean().log10():.1f} dB"] = images

figure, axes = plt.subplots(len(rows), figsize=(7, 5), layout="constrained")
for axis, (title, images) in zip(axes, rows.items(), strict=True):
    axis.imshow(np.hstack(images.numpy()), cmap="gray", vmin=0, vmax=1)
    axis.set(title=title, xticks=[], yticks=[])
plt.show()
