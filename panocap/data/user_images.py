"""What users hand over for captioning: files, folders, PIL images and arrays."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from panocap.data.decoding import MAX_BYTES, as_shown, check_pixels, decode
from panocap.data.finder import is_photo
from panocap.io.containers import walk
from panocap.runtime.errors import PanocapError

Input = str | os.PathLike[str] | Image.Image | np.ndarray
# What macOS, Windows and network drives leave in a folder. Some of it is named like a photo.
_LITTER = re.compile(
    r"(^|/)(\._|(__MACOSX|@eaDir|\.AppleDouble|\.Trash[^/]*|\$RECYCLE\.BIN)/"
    r"|((eh)?thumbs\.db|(desktop|picasa)\.ini|ZbThumbnail\.info|Icon\r)$)",
    re.I,
)
_SIDECARS = (".txt", ".caption", ".json", ".xml", ".xmp", ".aae")


def expand(images: Input | Iterable[Input]) -> Iterator[Input]:
    """Put the files below each folder in its place."""
    if isinstance(images, np.ndarray) and images.ndim == 4:
        images = list(images)
    if isinstance(images, str | os.PathLike | Image.Image | np.ndarray):
        images = [images]
    for image in images:
        folder = Path(image) if isinstance(image, str | os.PathLike) and image else None
        if folder and (names := _meant(sorted(walk(folder)))):  # A file has none.
            yield from (folder / name for name in names)
        else:
            yield image


def _meant(names: list[str]) -> list[str]:
    """Without litter, and without the notes beside photos. All else is accounted for."""
    names = [name for name in names if not _LITTER.search(name)]
    photos = {stem for name in names if is_photo(name) for stem in (name, name.rpartition(".")[0])}

    def is_passed_over(name: str) -> bool:
        stem, dot, suffix = name.rpartition(".")
        return "/." in f"/{name}" or (stem in photos and dot + suffix.lower() in _SIDECARS)

    return [name for name in names if is_photo(name) or not is_passed_over(name)]


def load(image: Input) -> tuple[str | None, Image.Image | PanocapError]:
    """The path, if there is one, and the picture or what is wrong with it."""
    path = os.fspath(image) if isinstance(image, str | os.PathLike) else None
    try:
        return path, _in_memory(image) if path is None else _from_file(Path(path))
    except PanocapError as error:
        return path, error
    except (OSError, ValueError) as error:
        return path, PanocapError(getattr(error, "strerror", None) or str(error))


def _from_file(path: Path) -> Image.Image:
    if path.stat().st_size > MAX_BYTES:
        raise PanocapError(f"the file is over {MAX_BYTES / 1e6:,.0f} MB")
    if not path.is_file():
        raise PanocapError(
            "the folder has no photos" if path.is_dir() else "it is not a plain file"
        )
    return decode(path.read_bytes())


def _in_memory(image: object) -> Image.Image:
    if isinstance(image, np.ndarray):
        image = _from_array(image)
    if not isinstance(image, Image.Image):
        raise PanocapError(f"a {type(image).__name__} is not a path, a PIL image or a NumPy array")
    check_pixels(image)
    return as_shown(image)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.shape[2:] not in ((), (3,), (4,)) or array.ndim < 2 or not array.size:
        raise PanocapError(f"an array must be height x width (x 3 or 4), not {array.shape}")
    if array.dtype != np.uint8:
        white = 65535 if array.dtype == np.uint16 else 1 if array.max() <= 1 else 255
        if not 0 <= array.min() <= array.max() <= white:
            raise PanocapError("an array's values must be from 0 to 255, or from 0 to 1")
        array = (array * (255 / white)).round().astype(np.uint8)
    return Image.fromarray(array)
