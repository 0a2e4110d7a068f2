"""
A PSF and an uneven beam in the forward model
=============================================

Defocus blurs the patterns, and a Gaussian beam darkens the corners. ``blur`` adds the point spread function to the
forward model, and a run on the empty beam gives the flat field.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import singlepixel as sp

scene = transform.resize(data.camera(), (48, 48))
patterns = sp.hadamard(48, rate=0.4, coding="pairs")
readings = sp.simulate(scene, patterns, noise=0.02, blur=0.8, beam=36)
empty_beam = sp.simulate(np.ones_like(scene), patterns, noise=0.02, blur=0.8, beam=36, seed=1)

images = {
    "Scene": scene,
    "Optics ignored": sp.reconstruct(readings, patterns),
    "Optics modelled": sp.reconstruct(readings, patterns, blur=0.8, bright=empty_beam),
}
figure, axes = plt.subplots(1, 3, figsize=(7, 2.6), layout="constrained")
for panel, (title, image) in zip(axes, images.items(), strict=True):
    panel.imshow(image, cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
plt.show()
