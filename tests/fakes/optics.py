"""The optical state that connects a fake DMD to a fake detector, and fault injection for both."""

import numpy as np


def compute_light(frame, scene):
    """Return the mean light of `scene`, centered on the binary `frame` at the largest integer magnification."""
    (height, width), (rows, columns) = frame.shape, scene.shape
    side = min(height // rows, width // columns)
    top, left = (height - side * rows) // 2, (width - side * columns) // 2
    region = frame[top : top + side * rows, left : left + side * columns]
    lit = region.reshape(rows, side, -1).sum(axis=1, dtype=np.int32).reshape(rows, columns, side).sum(axis=2)
    return float((lit * scene).sum() / side**2 / scene.size)


class Optics:
    """A fake DMD calls `play_sequence`, and the fake detectors read `light` or `sequence`."""

    def __init__(self, scene):
        self.scene, self.light, self.sequence, self.sequence_lengths = scene, 0.5, None, []

    def play_sequence(self, lights, period, exposure, sync, loop):
        """Show frames with the given `lights`. `period`, `exposure` and the `sync` pulse width are in seconds."""
        self.light = lights[-1] if loop or exposure == period else 0.0
        self.sequence = None if loop else (np.array(lights), period, exposure, sync)
        self.sequence_lengths.append(len(lights))


class FaultInjector:
    """Compares equal to `kind` ("reject", "hang", "disconnect" or "drop pulse") once `after` operations have passed."""

    def __init__(self, kind=None, after=0):
        self.kind, self.remaining = kind, after

    def count_operation(self):
        self.remaining -= 1

    def __eq__(self, kind):
        return self.remaining < 0 and self.kind == kind
