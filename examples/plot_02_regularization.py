"""
Ghost imaging, regularization and a learned prior
=================================================

Random patterns at a sampling ratio of 20% leave most of the image in the null space of the measurement matrix.
Differential ghost imaging and the pseudo-inverse leave it empty. A prior fills it in.
"""

import matplotlib.pyplot as plt
from skimage import data, metrics, transform

import singlepixel as sp

scene = transform.resize(data.camera(), (48, 48))
patterns = sp.bernoulli(48, rate=0.2)
readings = sp.simulate(scene, patterns, noise=0.05)

methods = ["dgi", "pinv", "wiener", "tv", "fast", "best"]
figure, axes = plt.subplots(1, len(methods), figsize=(10, 2.1), layout="constrained")
for panel, method in zip(axes, methods, strict=True):
    image = sp.Reconstructor(patterns, method)(readings)
    psnr = metrics.peak_signal_noise_ratio(scene, image.astype(float), data_range=1)
    panel.imshow(image, cmap="gray", vmin=0, vmax=1)
    panel.set(title=f"{method}: {psnr:.1f} dB", xticks=[], yticks=[])
plt.show()
