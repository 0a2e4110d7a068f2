import numpy as np
from PIL import Image

from singlepixel.io.images import write_images


def test_write_images_png_clips_highlight_but_not_beam(load_test_image, rng, tmp_path):
    def write_and_read_png(image):
        write_images(tmp_path / "a.png", image)
        return np.asarray(Image.open(tmp_path / "a.png"))

    scene = load_test_image((64, 64))
    highlighted = scene.copy()
    highlighted[9, 9] = 100
    assert np.mean(write_and_read_png(highlighted) != write_and_read_png(scene)) < 0.001
    radii = np.hypot(*np.indices((64, 64)) - 30)
    for image in (np.exp(-(radii**2) / width) + rng.normal(0, 0.003, radii.shape) for width in (1, 4, 20, 100)):
        assert np.abs(write_and_read_png(image) - 255 * (image - image.min()) / np.ptp(image)).max() <= 0.5
