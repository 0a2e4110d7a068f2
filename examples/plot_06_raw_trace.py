"""
Clock recovery from an untriggered trace
========================================

An oscilloscope records 12.3 samples of each frame, with idle samples before and after the run and no trigger channel.
``from_trace`` recovers the clock and takes one reading from each frame.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import singlepixel as sp

patterns = sp.hadamard(32, rate=0.3, coding="pairs")
light = sp.simulate(transform.resize(data.camera(), (32, 32)), patterns)
frame_indices, phases = np.divmod(np.arange(0, len(light), 1 / 12.3), 1)
samples = np.pad(light[frame_indices.astype(int)] * (phases < 0.7), 150)  # the DMD is dark for 30% of each frame
samples += np.random.default_rng(0).normal(0, 0.3, len(samples))

trace = sp.from_trace(samples, patterns)
print(f"Period: {trace.period:.2f} samples")

figure, axes = plt.subplots(1, 2, width_ratios=(3, 1), figsize=(9, 2.5), layout="constrained")
axes[0].plot(samples, "k.-", linewidth=0.6, markersize=3)
for start, stop in list(zip(*(np.ravel(bound) for bound in trace.bounds()), strict=True))[:12]:
    axes[0].axvspan(start - 0.5, stop - 0.5, alpha=0.3)
axes[0].set(xlim=(130, 290), xlabel="Sample", ylabel="Light", title="The first integration windows")
axes[1].imshow(sp.reconstruct(trace.readings, patterns), cmap="gray")
axes[1].set(title="Reconstruction", xticks=[], yticks=[])
plt.show()
