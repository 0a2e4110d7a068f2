"""
Compressive sensing with Hadamard patterns
==========================================

Measure a 64x64 scene with 819 patterns, a fifth of its pixel count, and reconstruct it with the default method.
"""

import matplotlib.pyplot as plt
from skimage import data, transform

import singlepixel as sp

scene = transform.resize(data.camera(), (64, 64))
patterns = sp.hadamard(64, rate=0.2)
readings = sp.simulate(scene, patterns, noise=0.1)
image = sp.reconstruct(readings, patterns)

# %%
# Each pattern is one row of the measurement matrix, and gives one reading.

figure, axes = plt.subplot_mosaic("sabri;scdri", width_ratios=(2, 1, 1, 3, 2), figsize=(9, 2.4), layout="constrained")
panels = {"s": ("Scene", scene), "i": ("Reconstruction", image)}
for key, index in zip("abcd", (1, 7, 60, 500), strict=True):
    panels[key] = (f"#{index}", patterns.masks()[index])
for key, (title, values) in panels.items():
    axes[key].imshow(values, cmap="gray", vmin=0, vmax=1)
    axes[key].set(title=title, xticks=[], yticks=[])
axes["r"].plot(range(1, 80), readings[1:80], "k.-", linewidth=0.6, markersize=3)
axes["r"].set(title="Readings 1 to 79", xlabel="Pattern", ylabel="Light")
plt.show()
