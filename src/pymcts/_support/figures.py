"""Writing a matplotlib figure in the format that its file's name asks for."""

import io
from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from pymcts._support.files import write_atomically


def image_format(path: Path) -> str:
    suffix = path.suffix.removeprefix(".").lower()
    if suffix not in FigureCanvasBase.get_supported_filetypes() or suffix == "pgf":  # needs TeX
        raise ValueError(f"cannot tell the image format of {path}; end it in .png, .svg or .pdf")
    return suffix


def save_figure(figure: Figure, path: Path, dpi: int = 120) -> None:
    image = io.BytesIO()
    figure.savefig(image, format=image_format(path), dpi=dpi)
    write_atomically(path, image.getvalue())
