"""From a file's bytes to pixels, for every stage and for users' own photos."""

import io
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from panocap.runtime.errors import PanocapError

MAX_PIXELS = 250_000_000  # Above a 200-megapixel phone's.
MAX_BYTES = 1_000_000_000
WORKING_SIDE = 1333  # The longest side that any of the networks takes.
T = TypeVar("T")
U = TypeVar("U")

register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
# Damaged EXIF is common and harmless, and the pixel limit is enforced below.
warnings.filterwarnings("ignore", module="PIL")


def decode(content: bytes, upright: bool = True) -> Image.Image:
    """Decode by content to the RGB picture that a viewer shows, at most `WORKING_SIDE` long.

    `info["size"]` is its size before shrinking. Errors give the cause; callers name the file.
    """
    if not content:
        raise PanocapError("the file is empty")
    try:
        picture = Image.open(io.BytesIO(content))
        width, height = picture.size
        check_pixels(picture)
        picture.draft(None, _working_size(picture.size))  # JPEG can skip the finest detail.
        picture.load()  # Unlike verify(), this finds a truncated JPEG.
        if upright and picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            width, height = height, width
        shown = as_shown(picture, upright)
    except Image.DecompressionBombError:
        raise _too_large() from None
    except UnidentifiedImageError:
        raise PanocapError("it is not a picture in any known format") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise PanocapError(f"the picture is damaged ({str(error).strip()})") from None
    shown.info["size"] = (width, height)
    return shown


def check_pixels(picture: Image.Image) -> None:
    if picture.width * picture.height > MAX_PIXELS:
        raise _too_large()


def _too_large() -> PanocapError:
    return PanocapError(f"it has over {MAX_PIXELS // 10**6} megapixels; shrink it")


def as_shown(picture: Image.Image, upright: bool = True) -> Image.Image:
    """An RGB copy of a picture in any mode, shrunk to the working size."""
    if upright:
        picture = ImageOps.exif_transpose(picture)
    size = picture.size
    if picture.mode.startswith(("I", "F")):  # convert() would clip deep grey to white.
        levels = np.asarray(picture, np.float32)
        white = next((top for top in (1, 255) if levels.max() <= top), 65535)
        picture = Image.fromarray((levels * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", size, "white"), picture.convert("RGBA"))
    shown = picture.convert("RGB").resize(_working_size(size), Image.Resampling.BICUBIC)
    shown.info = {"size": size}
    return shown


def _working_size(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, WORKING_SIDE / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def centre_square(size: tuple[int, int]) -> tuple[float, float, float, float]:
    """The box that is left of a photo by ImageNet's crop: 224 pixels from a short side of 256."""
    x, y, half = size[0] / 2, size[1] / 2, min(size) * 224 / 256 / 2
    return x - half, y - half, x + half, y + half


def read_ahead(load: Callable[[T], U], items: Iterable[T], threads: int = 2) -> Iterator[U]:
    """`map` in threads, a few items ahead, so that decoding overlaps with the networks."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(load, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C waits only for what has begun.
