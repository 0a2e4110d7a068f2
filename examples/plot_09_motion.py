"""
Motion during a frame
=====================

The scene drifts by four pixels while its patterns are shown. The readings alone give the path, and the default
reconstruction shows the scene at mid-frame.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import singlepixel as sp

scene = transform.resize(data.camera(), (40, 40))  # larger than the field of view
patterns = sp.hadamard(32, rate=0.4)
path = np.linspace([1.2, -1.6], [-1.2, 1.6], len(patterns))
readings = sp.simulate(scene, patterns, noise=0.02, motion=path)
result = sp.Run(readings, patterns).reconstruct()
print(result.report)

images = {
    "Scene at mid-frame": scene[4:-4, 4:-4],
    "Motion ignored": sp.reconstruct(readings, patterns, motion=False),
    "Motion compensated": result.image,
}
figure, axes = plt.subplots(1, 4, figsize=(9.5, 2.6), layout="constrained")
for panel, (title, image) in zip(axes, images.items(), strict=False):
    panel.imshow(image, cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
axes[3].plot(result.motion, label=["Down", "Right"])
axes[3].plot(path, "k:")
axes[3].set(title="Estimated and true path", xlabel="Reading", ylabel="Pixels")
axes[3].legend()
plt.show()
