"""
Video from rotating patterns
============================

A rotating schedule measures other fine detail in each frame, and a Kalman filter with optical flow carries it forward.
Both reconstructions below have 410 readings a frame.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import singlepixel as sp

photo = transform.resize(data.camera(), (256, 256))
frames = np.stack([transform.resize(photo[20:180, 40 + step : 200 + step], (64, 64)) for step in range(12)])
fixed, schedule = sp.hadamard(64, rate=0.1), sp.rotating(64, rate=0.1)

images = {
    "Frame 12 of a slow pan": frames[-1],
    "Fixed patterns": sp.reconstruct(sp.simulate(frames[-1], fixed), fixed),
    "Rotating patterns": sp.reconstruct(sp.simulate(frames, schedule), schedule)[-1],
}
figure, axes = plt.subplots(1, 3, figsize=(7.2, 2.7), layout="constrained")
for panel, (title, image) in zip(axes, images.items(), strict=True):
    panel.imshow(image, cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
plt.show()
