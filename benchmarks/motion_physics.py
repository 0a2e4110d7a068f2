"""Readings of moving scenes and of a sliding mask, written apart from the library's forward model.

Only the masks come from the library.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

MARGIN, VIEW_COUNT = 4, 101
VARIANTS = ("cubic", "bilinear", "aliased", "padded", "cutout")
"""Cubic or bilinear shifts; detail finer than a pixel; black outside the field of view; a round object on black."""


class Scene:
    """A photo with a margin around the field of view, at `oversampling` times the resolution of the masks.

    Each view is resampled with splines of this `order` and summed over square pixels, so oversampling adds aliasing.
    """

    def __init__(self, pixels, oversampling=1, order=3):
        self.pixels, self.oversampling, self._order = pixels, oversampling, order
        self.side = len(pixels) // oversampling - 2 * MARGIN
        self._splines = ndimage.spline_filter(pixels, order, mode="reflect") if order > 1 else pixels

    @classmethod
    def load_photo(cls, path, side, variant="cubic"):
        """Return the photo at `path` as one of the `VARIANTS`."""
        oversampling = 3 if variant == "aliased" else 1
        size = side if variant == "padded" else (side + 2 * MARGIN) * oversampling
        pixels = np.asarray(Image.open(path).convert("L").resize((size, size), Image.BICUBIC)) / 255
        if variant == "cutout":
            pixels = pixels * (0.35 * side - np.hypot(*np.indices(pixels.shape) - size / 2)).clip(0, 1)
        return cls(np.pad(pixels, MARGIN * (variant == "padded")), oversampling, 1 if variant == "bilinear" else 3)

    def render_view(self, down=0.0, right=0.0, degrees=0.0):
        """Return the view after an anticlockwise rotation about its centre and then a displacement."""
        factor, angle, size = self.oversampling, np.radians(degrees), self.side * self.oversampling
        matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        origin = (len(self.pixels) - 1) / 2 - matrix @ ((size - 1) / 2 + factor * np.array([down, right]))
        fine = ndimage.affine_transform(
            self._splines, matrix, origin, (size, size), order=self._order, mode="reflect", prefilter=False
        )
        return fine.reshape(self.side, factor, self.side, factor).mean(axis=(1, 3))


def measure_views(render_at, patterns):
    """Return the readings of the scene ``render_at(time)``, as the time steps from -1/2 to 1/2."""
    readings = []
    for indices in np.array_split(np.arange(len(patterns)), VIEW_COUNT):
        view = render_at(indices.mean() / (len(patterns) - 1) - 0.5)
        readings.append(np.tensordot(patterns.masks(indices[0], indices[-1] + 1), view))
    return np.concat(readings)


def create_motion(kind, scene, rng):
    """Return the function from the time to the view, for one kind of motion in a random direction."""
    heading = rng.uniform(0, 2 * np.pi)
    direction = np.array([np.sin(heading), np.cos(heading)])
    if kind == "translation":  # 4 pixels
        return lambda time: scene.render_view(*4 * direction * time)
    if kind == "breathing":  # one cycle, of 3 pixels from peak to peak
        return lambda time: scene.render_view(*1.5 * direction * np.sin(2 * np.pi * time))
    if kind == "shake":  # on each axis, three tones of 0.5 pixels and 1 to 4 cycles
        rates, phases = 2 * np.pi * rng.uniform(1, 4, (3, 2)), rng.uniform(0, 2 * np.pi, (3, 2))
        return lambda time: scene.render_view(*0.5 * (np.sin(rates * time + phases) - np.sin(phases)).sum(axis=0))
    if kind == "rotation":  # 10 degrees
        return lambda time: scene.render_view(degrees=10 * np.sign(direction[0]) * time)
    # A textured disc, a third of the image wide, moves 4 pixels over the still photo.
    centre = len(scene.pixels) / 2 + scene.side * scene.oversampling * rng.uniform(-0.2, 0.2, (2, 1, 1))
    radii = np.hypot(*np.indices(scene.pixels.shape) - centre) / scene.oversampling
    opacity, background = (scene.side / 6 - radii).clip(0, 1), scene.render_view()
    layers = [Scene(pixels, scene.oversampling) for pixels in (opacity, opacity * (1 - scene.pixels.T))]

    def render_object(time):
        coverage, colour = (layer.render_view(*4 * direction * time) for layer in layers)
        return background * (1 - coverage) + colour

    return render_object


def measure_with_disc(image, sequence, speed_error, substep_count=16):
    """Return one reading per entry of `sequence`, as that strip slides without stopping over the row-major `image`."""
    count = len(sequence)
    positions = (np.arange(count)[:, None] + (np.arange(substep_count) + 0.5) / substep_count - 0.5) * (1 + speed_error)
    whole_shifts = [np.roll(sequence, -shift)[: image.size] @ image.ravel() for shift in range(count)]
    return np.interp(positions, np.arange(count), whole_shifts, period=count).mean(axis=1)


def draw_still_scene(index, photo, rng):
    """Return `photo`, or for every other `index` bars, beads, rings or a grating."""
    (y, x), angle, period = np.indices(photo.shape), rng.choice([0, 0.4, np.pi / 4, np.pi / 2]), rng.uniform(3, 9)
    wave = np.sin(2 * np.pi * (np.cos(angle) * x + np.sin(angle) * y) / period + rng.uniform(0, 6))
    rings = np.cos(2 * np.pi * np.hypot(x - rng.uniform(8, 24), y - rng.uniform(8, 24)) / period)
    targets = [1.0 * (wave > 0), 1.0 * (rng.random(photo.shape) < 0.015), (1 + rings) / 2, (1 + wave) / 2]
    return targets[index // 2 % 4] if index % 2 else photo


def add_disturbance(kind, readings, rng):
    """Return `readings` with flicker, drift or fluctuating ambient light of a few percent, or unchanged."""
    steps, amplitude = np.arange(len(readings)), rng.uniform(0.01, 0.05)
    if kind == "fluctuation":
        light = ndimage.gaussian_filter1d(rng.normal(size=len(readings)), rng.uniform(10, 60), mode="wrap")
        return readings + amplitude * readings.mean() * (light - light.mean()) / light.std()
    gains = {
        "flicker": np.sin(2 * np.pi * rng.uniform(0.02, 0.45) * steps),
        "drift": 1 - np.exp(-3 * steps / len(steps)),
    }
    return readings * (1 + amplitude * gains.get(kind, 0))
