"""Saves figures as PNG, SVG or PDF."""

from pathlib import Path

from matplotlib.figure import Figure

from explore_wrappers.utils.serialization import atomic_write

FORMATS = ("png", "svg", "pdf")


def get_figure_format(path: Path) -> str:
    """Return the format that the suffix of `path` selects, or raise ValueError."""
    suffix = path.suffix[1:].lower()
    if suffix not in FORMATS or path.is_dir():
        raise ValueError(f"Cannot plot to {path}: the file name must end in .png, .svg or .pdf.")
    return suffix


def save_figure(figure: Figure, path: Path, dpi: int = 130) -> None:
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, format=get_figure_format(path), dpi=dpi)
