"""Download the published data sets on request, and verify their checksums."""

from pathlib import Path

from singlepixel.errors import InputError

_STL10 = ("http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz", "md5:91f7769df0f17e558f3565bffb0c7dfb")
_SVHN = "http://ufldl.stanford.edu/housenumbers/"
_EMNIST = ("https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip", "md5:58c8d27c78d21e728a6bc7b3cc06412e")

# For each name: the URL, its checksum, and the archive member that contains the images ("" for all members).
SOURCES: dict[str, tuple[str, str, str]] = {
    "stl10": (*_STL10, "stl10_binary/unlabeled_X.bin"),
    "stl10-test": (*_STL10, "stl10_binary/test_X.bin"),
    "svhn": (_SVHN + "train_32x32.mat", "md5:e26dedcc434d2e4c54c9b2d4a06d8373", ""),
    "svhn-test": (_SVHN + "test_32x32.mat", "md5:eb5a983be6a315427106f1b164d9cef3", ""),
    "emnist": (*_EMNIST, "gzip/emnist-letters-train-images-idx3-ubyte.gz"),
    "emnist-test": (*_EMNIST, "gzip/emnist-letters-test-images-idx3-ubyte.gz"),
    "ucf101": (
        "https://storage.googleapis.com/thumos14_files/UCF101_videos.zip",
        "sha256:dabf56f573cd19c79e096563529fec8126a2a34e18e10c72eb621dd687532b0d",
        "",
    ),
}


def download_dataset(name: str, directory: Path) -> Path:
    """Download the data set `name` into `directory` unless it is cached there. Return the path of its images."""
    import pooch

    if name not in SOURCES:
        raise InputError(f"unknown data set {name!r}; choose from {', '.join(SOURCES)}")
    url, checksum, member = SOURCES[name]
    filename = url.rpartition("/")[2]
    extractor = {".gz": pooch.Untar, ".zip": pooch.Unzip}.get(Path(filename).suffix)
    processor = extractor and extractor([member] if member else None, extract_dir=name)
    try:
        pooch.retrieve(url, checksum, filename, directory, processor=processor)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {name} from {url}: {str(error)[:160]}") from error
    return directory / name / member if processor else directory / filename
