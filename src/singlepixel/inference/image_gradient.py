"""The forward-difference image gradient and its adjoint.

Both work on flattened images, because contiguous slices are several times faster than strided ones.
"""

from singlepixel.arrays import Array, flatten_batch, get_namespace


def compute_image_gradient(images: Array) -> Array:
    """Return the (batch, 2, H, W) vertical and horizontal forward differences of (batch, H, W) `images`.

    Vertical differences are 0 in the last row, and horizontal differences are 0 in the last column.
    """
    (batch_size, height, width), pixels = images.shape, flatten_batch(images)
    gradient = get_namespace(images).empty((batch_size, 2, height * width), dtype=images.dtype, device=images.device)
    gradient[:, 0, :-width] = pixels[:, width:] - pixels[:, :-width]
    gradient[:, 0, -width:] = 0
    gradient[:, 1, :-1] = pixels[:, 1:] - pixels[:, :-1]
    gradient[:, 1, width - 1 :: width] = 0
    return gradient.reshape(batch_size, 2, height, width)


def apply_gradient_adjoint(gradient: Array) -> Array:
    """Return the (batch, H, W) negative divergence of a (batch, 2, H, W) field.

    This is the adjoint of `compute_image_gradient` for fields that are 0 where that function's output is always 0.
    """
    vertical, horizontal, width = flatten_batch(gradient[:, 0]), flatten_batch(gradient[:, 1]), gradient.shape[3]
    pixels = -vertical - horizontal
    pixels[:, width:] += vertical[:, :-width]
    pixels[:, 1:] += horizontal[:, :-1]
    return pixels.reshape(-1, *gradient.shape[2:])
