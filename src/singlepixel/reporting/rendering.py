"""Rendering of self-contained HTML pages from the Jinja2 templates in `templates/`."""

import base64
import io
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike, write_bytes
from singlepixel.errors import InputError
from singlepixel.io.images import to_uint8
from singlepixel.version import __version__

if TYPE_CHECKING:
    from jinja2 import Environment

HTML_SUFFIXES = (".html", ".htm")
_MAX_FILE_STEM_LENGTH = 100


def encode_data_url(content: bytes, mime_type: str) -> str:
    return f"data:{mime_type};base64,{base64.b64encode(content).decode()}"


@cache
def _get_palette(colormap: str) -> NDArray:
    """Return a Matplotlib colormap as (256, 3) uint8 RGB."""
    from matplotlib import colormaps

    return colormaps[colormap].resampled(256)(range(256), bytes=True)[:, :3]


@dataclass
class ImageFigure:
    """An (H, W) or RGB (H, W, 3) image. With `limits` it has a color bar; without, its range is [0, 1]."""

    image: NDArray
    caption: str
    limits: tuple[float, float] | None = None
    colormap: str = "gray"

    @property
    def url(self) -> str:
        image, stream = Image.fromarray(to_uint8(self.image, self.limits or (0, 1))), io.BytesIO()
        if self.colormap != "gray":
            image.putpalette(_get_palette(self.colormap).tobytes())
        image.save(stream, "PNG")
        return encode_data_url(stream.getvalue(), "image/png")

    @property
    def color_stops(self) -> str:
        """The colormap as the stops of a CSS gradient."""
        return ",".join(f"#{color.tobytes().hex()}" for color in _get_palette(self.colormap)[::15])


def _to_file_stem(title: str) -> str:
    """Return `title` as lowercase words joined by hyphens, which is a valid file name on every platform."""
    return "-".join(re.findall(r"\w+(?:\.\d+)?", title.lower()))[-_MAX_FILE_STEM_LENGTH:]


@cache
def _get_environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("singlepixel.reporting")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["to_file_stem"] = _to_file_stem
    return environment


def render_template(template_name: str, **context: Any) -> str:
    """Return the text of a template. Every value in `context` is escaped."""
    return _get_environment().get_template(template_name).render(context, version=__version__)


def write_page(path: PathLike, template_name: str, **context: Any) -> None:
    """Render a template to the file `path`."""
    write_bytes(path, f"{render_template(template_name, **context)}\n".encode(errors="replace"))


def validate_report_overwrite(path: Path, signature: str) -> None:
    """Raise InputError if `path` exists and its first 1024 bytes lack the `signature` of an earlier report."""
    if path.resolve().exists():
        with path.resolve().open("rb") as file:
            if signature.encode() not in file.read(1024):
                raise InputError(f"{path} is not an earlier report, and would be replaced; choose another output")
