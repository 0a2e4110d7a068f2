"""
Adaptive sampling
=================

Each batch of masks is designed from the error map so far, so the later masks are finest where the scene has detail.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, metrics, transform

import singlepixel as sp

scene = np.pad(transform.resize(data.camera()[50:260, 130:340], (26, 26)), ((5, 17), (16, 6)))

sampler = sp.adaptive(48, rate=0.1)
for patterns in sampler:
    sampler.add_readings(sp.simulate(scene, patterns))

fixed = sp.hadamard(48, rate=0.1)
runs = {"Hadamard": sp.Run(sp.simulate(scene, fixed), fixed), "Adaptive": sampler.run}
panels = {"Scene": scene, "Last mask": sampler.patterns.masks()[-1]}
for name, run in runs.items():
    image = run.reconstruct(check=False).image.clip(0, 1)
    panels[f"{name}, {metrics.peak_signal_noise_ratio(scene, image):.1f} dB"] = image

figure, axes = plt.subplots(1, 4, figsize=(9, 2.6), layout="constrained")
for panel, (title, image) in zip(axes, panels.items(), strict=True):
    panel.imshow(image, cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
plt.show()
