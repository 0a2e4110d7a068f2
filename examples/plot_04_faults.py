"""
Disturbances and wiring faults
==============================

The automatic check removes a disturbance such as flicker. At a wiring fault it raises an error that carries the fix.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import singlepixel as sp

scene = transform.resize(data.camera(), (64, 64))
patterns = sp.hadamard(64, rate=0.3)
faults = {"flicker": (0.02, 0.13), "drift": 0.06, "response": 0.4, "spikes": (5, 0.3), "lag": 1}

figure, axes = plt.subplots(2, len(faults), figsize=(8, 3.5), layout="constrained")
for column, (name, value) in zip(axes.T, faults.items(), strict=True):
    run = sp.Run(sp.simulate(scene, patterns, noise=0.3, **{name: value}), patterns)
    try:
        result = run.reconstruct()
    except sp.FaultError as error:
        print(f"{name}: the fix is {error.fix}")
        result = run.replace(**error.fix).reconstruct()
    for panel, image in zip(column, [run.reconstruct(check=False).image, result.image], strict=True):
        panel.imshow(image, cmap="gray", vmin=np.quantile(image, 0.01), vmax=np.quantile(image, 0.99))
        panel.set(xticks=[], yticks=[])
    column[0].set_title(name)
axes[0, 0].set_ylabel("check=False")
axes[1, 0].set_ylabel("Corrected")
plt.show()
