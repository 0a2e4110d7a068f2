"""
Error maps
==========

The error map estimates each pixel's rms error from the readings alone. A simulation can compare it with the true error.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import singlepixel as sp

scene = transform.resize(data.camera(), (64, 64))
patterns = sp.hadamard(64, rate=0.1)
result = sp.Run(sp.simulate(scene, patterns, noise=0.1), patterns).reconstruct()

true_error = np.abs(result.image - scene)
print(f"{np.mean(true_error < 1.645 * result.error):.0%} of the pixels lie in the 90% interval")

figure, axes = plt.subplots(1, 3, figsize=(7.5, 2.7), layout="constrained")
axes[0].imshow(result.image, cmap="gray", vmin=0, vmax=1)
axes[1].imshow(result.error, cmap="magma", vmin=0, vmax=0.2)
figure.colorbar(axes[2].imshow(true_error, cmap="magma", vmin=0, vmax=0.2))
for panel, title in zip(axes, ["Reconstruction", "Error map", "True error"], strict=True):
    panel.set(title=title, xticks=[], yticks=[])
plt.show()
