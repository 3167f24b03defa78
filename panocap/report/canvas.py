"""Making and saving a figure, the same way each time."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from panocap.files import replacing

# A dollar sign in a caption is not mathematics. Journals refuse the default Type 3 fonts.
matplotlib.rcParams.update({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42})
warnings.filterwarnings("ignore", "Glyph .* missing from font")


def new_figure(width: float, height: float, title: str = "") -> Any:
    figure = Figure((width, height), layout="constrained")
    if title:
        figure.suptitle(title, wrap=True)
    return figure


def save(figure: Any, name: str, paths: Sequence[Path]) -> None:
    """To each of the paths that is called `name`, in the format of its ending."""
    for path in (path for path in paths if path.stem == name):
        undated = {"CreationDate": None} if path.suffix == ".pdf" else None
        with replacing(path) as partial:
            figure.savefig(partial, format=path.suffix[1:], dpi=130, metadata=undated)
