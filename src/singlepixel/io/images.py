"""Read, convert and write images."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike, open_atomic
from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors
from singlepixel.validation import Shape

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
OUTPUT_SUFFIXES = (".png", ".tif", ".tiff", ".npy")

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STANDARD_FULL_SCALES = (1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)))


def _read_16_bit_rgba(path: PathLike, orientation: int) -> NDArray:
    """Read a PNG or TIFF with 16 bits per colour as (H, W, 4), using FFmpeg: Pillow would truncate it to 8 bits."""
    import av

    with Path(path).open("rb") as stream, av.open(stream, "r") as container:
        values = next(container.decode(video=0)).to_ndarray(format="rgba64le")
    planes = [Image.fromarray(np.ascontiguousarray(plane)) for plane in np.moveaxis(values, 2, 0)]
    for plane in planes:
        plane.getexif()[ExifTags.Base.Orientation] = orientation
    return np.dstack([np.asarray(ImageOps.exif_transpose(plane)) for plane in planes])


def _composite_alpha(rgba: NDArray, on_black: bool) -> NDArray:
    """Composite (H, W, 4) onto white if its content is dark, and onto black otherwise or if `on_black`."""
    colours, full_scale = rgba[..., :3], np.iinfo(rgba.dtype).max
    if rgba[..., 3].min() == full_scale:
        return colours
    alpha = rgba[..., 3:] / np.float32(full_scale)
    luminance = alpha[..., 0] * (colours @ _LUMA)
    is_dark = np.sum(luminance) < 0.5 * full_scale * alpha.sum()
    background = (1 - alpha) * full_scale * (is_dark and not on_black)
    return np.round(alpha * colours + background).astype(rgba.dtype)


def read_pages(path: PathLike, on_black: bool = False) -> Iterator[NDArray]:
    """Yield the image in a file, or each page of a TIFF, as (H, W) or (H, W, 3) in the stored units.

    The EXIF orientation is applied. Transparency becomes a contrasting background, or black if `on_black`.
    """
    with translate_read_errors(path, "an image"):
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            file = Image.open(path)
        with file:
            is_16_bit = file.mode in ("RGB", "RGBA") and ";16" in str(file.tile) and file.format in ("PNG", "TIFF")
            if is_16_bit and getattr(file, "n_frames", 1) == 1:
                yield _composite_alpha(
                    _read_16_bit_rgba(path, file.getexif().get(ExifTags.Base.Orientation, 1)), on_black
                )
                return
            for page in ImageSequence.Iterator(file) if file.format == "TIFF" else [file]:
                image = ImageOps.exif_transpose(page) or page
                if image.mode[0] in "IF":
                    yield np.asarray(image)
                elif image.has_transparency_data:
                    yield _composite_alpha(np.asarray(image.convert("RGBA")), on_black)
                else:
                    yield np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))


def to_greyscale(image: NDArray) -> NDArray:
    """Convert (H, W, 3) to (H, W) luma with the same data type. Return an (H, W) image unchanged."""
    if image.ndim == 2:
        return image
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(np.ascontiguousarray(image)).convert("L"))
    return np.round(image @ _LUMA).astype(image.dtype)


def infer_full_scale(maximum: float) -> float:
    """Infer the white level of images from their `maximum`: a 16-bit file may contain 12-bit values."""
    standard = next((scale for scale in _STANDARD_FULL_SCALES if scale >= maximum), maximum)
    return standard if standard <= 8 * maximum or maximum <= 0 else maximum


def _normalize_integers(image: NDArray) -> NDArray:
    """Scale 16-bit values to float32 in [0, 1]. Return uint8 and floating-point images unchanged."""
    return image if image.dtype == np.uint8 or image.dtype.kind == "f" else image.astype(np.float32) / 65535


def read_greyscale_image(path: PathLike) -> NDArray:
    """Read an (H, W) image: uint8 from an 8-bit file, and otherwise float32, with 16 bits scaled to [0, 1]."""
    return _normalize_integers(to_greyscale(next(read_pages(path))))


def read_colour_image(path: PathLike) -> NDArray:
    """Read a (3, H, W) RGB image, with the data type of `read_greyscale_image`."""
    image = _normalize_integers(next(read_pages(path)))
    return np.stack([image] * 3) if image.ndim == 2 else np.moveaxis(image, 2, 0)


def resize_image(image: NDArray, shape: Shape | None) -> NDArray:
    """Resize bicubically to `shape`, unless it is None, and return floats. Only uint8 is scaled to [0, 1]."""
    if shape is not None and image.shape != shape:
        source = Image.fromarray(image if image.dtype == np.uint8 else image.astype(np.float32))
        # Bicubic overshoot could give negative intensities.
        result = np.asarray(source.resize(shape[::-1], Image.Resampling.BICUBIC))
        image = result if image.dtype == np.uint8 else result.clip(image.min(), image.max())
    return image / 255 if image.dtype == np.uint8 else image.astype(float)


def compute_display_range(images: NDArray) -> tuple[float, float]:
    """Return the (low, high) display limits: the range of values, without outliers that span three quarters of it.

    Bright pixels, such as a specular highlight, are outliers only if the other pixels form a scene. A beam keeps its
    peak, because few of its other pixels are near their maximum. So does a star, whose background is uncorrelated.
    """
    low, high = float(images.min()), float(images.max())
    dark, upper, bright = np.quantile(images, (0.01, 0.97, 0.99), method="lower").tolist()
    span = bright - dark
    if not 1e-6 * (high - low) < span < (high - low) / 4 or upper - dark < span / 2:
        return low, high
    clipped = images.clip(dark, bright)
    if min(clipped.shape[:2]) < 2 or np.mean(np.diff(clipped, axis=0) ** 2) > clipped.var():
        return low, high
    inliers = images[(dark - span / 2 <= images) & (images <= bright + span / 2)]
    return float(inliers.min()), float(inliers.max())


def to_uint8(images: NDArray, limits: tuple[float, float] | None = None) -> NDArray:
    """Map `limits` linearly to 0-255. They default to the display range of one (H, W) or (H, W, 3) image."""
    low, high = limits or compute_display_range(images)
    if high - low <= 1e-4 * max(abs(low), abs(high)):  # stretching a uniform image would amplify rounding errors
        low, high = min(low, 0.0), max(high, 0.0) or float(low == 0)
    return np.round(255 * np.clip((images - low) / (high - low), 0, 1)).astype(np.uint8)


def validate_output_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: its suffix must be one of {', '.join(suffixes)}")


def write_images(path: PathLike, images: NDArray, colour: bool = False) -> None:
    """Write an image or a stack as .npy or float32 TIFF, which keep the values, or as a PNG.

    A PNG is stretched to 8 bits. It stores one (H, W) image or, with `colour`, (3, H, W) RGB planes on a common scale.
    """
    path = Path(path)
    validate_output_suffix(path, OUTPUT_SUFFIXES)
    if path.suffix.lower() == ".png" and images.ndim > 2 and not (colour and images.shape[:-2] == (3,)):
        hint = ", or declare them as red, green and blue with `channels=True`" * (images.shape[:-2] == (3,))
        raise InputError(f"a PNG stores one image, got {len(images)}: write .tiff or .npy instead{hint}")
    with open_atomic(path) as stream:
        match path.suffix.lower():
            case ".npy":
                np.save(stream, images)
            case ".png":
                Image.fromarray(to_uint8(np.moveaxis(images, 0, 2) if images.ndim == 3 else images)).save(stream, "PNG")
            case _:
                import tifffile

                tifffile.imwrite(stream, images.astype(np.float32), photometric="minisblack")
