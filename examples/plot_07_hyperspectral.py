"""
Hyperspectral imaging
=====================

A spectrometer gives 60 channels for each pattern. With ``channels=True`` they are solved together in a low-rank
subspace, which has far less noise than solving each alone.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import singlepixel as sp

wavelengths = np.linspace(420, 680, 60)
spectra = np.exp(-(((wavelengths[:, None] - [610, 540, 460]) / 45) ** 2))
cube = np.einsum("wc,yxc->wyx", spectra, transform.resize(data.colorwheel(), (32, 32)))
patterns = sp.hadamard(32, rate=0.3, coding="pairs")
readings = sp.simulate(cube, patterns, noise=3)

joint = sp.reconstruct(readings, patterns, channels=True, wavelengths=wavelengths)
separate = sp.Reconstructor(patterns)(readings)

figure, axes = plt.subplots(1, 3, width_ratios=(1, 1, 2), figsize=(9, 2.6), layout="constrained")
for panel, title, images in zip(axes, ["550 nm, alone", "550 nm, joint"], [separate, joint], strict=False):
    panel.imshow(images[30], cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
for label, images in {"Alone": separate, "Joint": joint, "Truth": cube}.items():
    axes[2].plot(wavelengths, images[:, 8, 20], label=label)
axes[2].set(xlabel="Wavelength (nm)", title="One pixel's spectrum")
axes[2].legend()
plt.show()
