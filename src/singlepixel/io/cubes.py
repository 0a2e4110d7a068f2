"""Write images with their channel metadata, as OME-TIFF, ENVI, MATLAB or HDF5 files.

Each writer takes `images` of shape (..., H, W). If `axis` is given, it describes the channels along axis -3.
"""

import io
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import begin_write_transaction, open_atomic, replace_file_atomically, write_bytes
from singlepixel.errors import InputError
from singlepixel.io.run_file import RUN_SUFFIXES
from singlepixel.preprocessing.channels import ChannelAxis


def _get_channel_labels(axis: ChannelAxis) -> list[str]:
    """Return the name of each channel, or else its wavelength, time or index."""
    if axis.wavelengths is not None:
        defaults = [f"{wavelength:g} nm" for wavelength in axis.wavelengths]
    elif axis.times is not None:
        defaults = [f"{time:g} s" for time in axis.times]
    else:
        defaults = list(map(str, range(len(axis.names))))
    return [name or default for name, default in zip(axis.names, defaults, strict=True)]


def _collect_variables(images: NDArray, axis: ChannelAxis | None) -> dict[str, Any]:
    """Return the named arrays of a .mat or HDF5 file."""
    metadata = vars(axis) | {"names": np.array(_get_channel_labels(axis), object)} if axis else {}
    return {"image": images} | {name: value for name, value in metadata.items() if value is not None}


def _to_polar_channels(images: NDArray, axis: ChannelAxis | None) -> tuple[NDArray, ChannelAxis]:
    """Convert complex images to amplitude channels followed by phase channels in radians, which viewers can display."""
    labels = [f" {label}" for label in _get_channel_labels(axis)] if axis else [""]
    cube = images if axis else images[..., None, :, :]
    names = [component + label for component in ("amplitude", "phase") for label in labels]
    return np.concat([np.abs(cube), np.angle(cube)], axis=-3), ChannelAxis(names)


def write_ome_tiff(path: Path, images: NDArray, axis: ChannelAxis | None) -> None:
    """Write a float32 OME-TIFF with axes TCYX. Complex images are stored as amplitude and phase."""
    import tifffile

    if np.iscomplexobj(images) or axis is None:
        images, axis = _to_polar_channels(images, axis)
    channel: dict[str, Any] = {"Name": _get_channel_labels(axis)}
    if axis.wavelengths is not None:
        channel |= {"EmissionWavelength": axis.wavelengths.tolist(), "EmissionWavelengthUnit": ["nm"] * len(axis.names)}
    cubes = images.astype(np.float32).reshape(-1, *images.shape[-3:])
    with open_atomic(path) as stream:
        tifffile.imwrite(
            stream, cubes, ome=True, photometric="minisblack", metadata={"axes": "TCYX", "Channel": channel}
        )


def get_envi_data_path(header_path: Path) -> Path:
    return header_path.with_suffix(".img")


def _format_envi_list(items: list[Any]) -> str:
    return "{\n" + ",\n".join(str(item).replace(",", "-") for item in items) + "}"


def write_envi(path: Path, images: NDArray, axis: ChannelAxis | None) -> None:
    """Write an ENVI header to `path`, and the band-sequential values to the .img file of the same name."""
    from spectral.io import envi

    if images.ndim > 2 + bool(axis):
        raise InputError(f"ENVI stores one image or one cube, got shape {images.shape}: write .tiff, .h5, .mat or .npy")
    cube = images.astype("<c8" if np.iscomplexobj(images) else "<f4").reshape(-1, *images.shape[-2:])
    header: dict[str, Any] = dict(zip(("bands", "lines", "samples"), cube.shape, strict=True))
    header |= {"header offset": 0, "file type": "ENVI Standard", "interleave": "bsq", "byte order": 0}
    header["data type"] = envi.dtype_to_envi[cube.dtype.char]
    if axis:  # the header is ASCII, and a brace would end the list
        labels = (label.encode("ascii", "replace").decode() for label in _get_channel_labels(axis))
        header["band names"] = [label.translate(str.maketrans("{}", "()")) for label in labels]
    if axis and axis.wavelengths is not None:
        header |= {"wavelength": axis.wavelengths.tolist(), "wavelength units": "Nanometers"}
    if axis and axis.times is not None:
        header["bin times"] = axis.times.tolist()
    # GDAL drops a header line of over 10,000 characters, so each item of a list gets its own line.
    header |= {key: _format_envi_list(items) for key, items in header.items() if isinstance(items, list)}
    with begin_write_transaction(), replace_file_atomically(path) as temporary_path:
        envi.write_envi_header(temporary_path, header)
        write_bytes(get_envi_data_path(path), cube.data)


def write_mat(path: Path, images: NDArray, axis: ChannelAxis | None) -> None:
    """Write a MATLAB file with the variable "image" and the fields of `axis`."""
    from scipy.io import savemat

    if images.nbytes >= 2**31:
        raise InputError("the images exceed the limit of 2 GiB for a .mat file: write .h5, which MATLAB also reads")
    with open_atomic(path) as stream:
        savemat(stream, _collect_variables(images, axis))


def write_hdf5(path: Path, images: NDArray, axis: ChannelAxis | None) -> None:
    """Write an HDF5 file with the data set "image" and the fields of `axis`."""
    import h5py

    with h5py.File(buffer := io.BytesIO(), "w") as file:  # in memory, because HDF5 cannot recover from a full disk
        file.update(_collect_variables(images, axis))
    write_bytes(path, buffer.getvalue())


WRITERS = {".hdr": write_envi, ".mat": write_mat, **dict.fromkeys(RUN_SUFFIXES, write_hdf5)}
"""The writers that accept any image, by suffix. A .tiff is OME-TIFF only if it has channels or is complex."""
