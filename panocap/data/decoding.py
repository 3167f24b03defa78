"""From a file's bytes to pixels, for every stage and for users' own photos."""

import io
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from panocap.data.colours import srgb_transform, to_eight_bits, unclear_range, white_level
from panocap.runtime.errors import PanocapError

MAX_PIXELS = 250_000_000  # Above a 200-megapixel phone's.
MAX_BYTES = 1_000_000_000
WORKING_SIDE = 1333  # The longest side that any of the networks takes.
_SMALLEST_PREVIEW = 1000  # Pixels. A raw file's preview of this length serves as its photo.
_COLOUR_MODES = {"1": "L", "L": "L", "LA": "L", "P": "RGB", "PA": "RGB", "RGBA": "RGB"}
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
        _refuse_thumbnail(picture)
        deep_colour = re.search(r"(RGB[AXa]?|LA);16[BLN]", str(picture.tile[:1]))
        picture.draft(None, _working_size(picture.size))  # JPEG can skip the finest detail.
        picture.load()  # Unlike verify(), this finds a truncated JPEG.
        # Pillow keeps only the upper 8 of 16 bits of colour, so a smaller range cannot be restored.
        if deep_colour and np.asarray(picture)[..., :3].max() < 64:
            raise unclear_range("its colours use under a quarter of their 16 bits' range")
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


def _refuse_thumbnail(picture: Image.Image) -> None:
    """A raw file such as a DNG is a TIFF, of which Pillow sees only the preview at the front."""
    is_preview = getattr(picture, "tag_v2", {}).get(ExifTags.Base.NewSubfileType) == 1
    if is_preview and max(picture.size) < _SMALLEST_PREVIEW:
        raise PanocapError(
            f"only a thumbnail of {picture.width}x{picture.height} can be read from this raw "
            "file; export the photo as JPEG"
        )


def as_shown(picture: Image.Image, upright: bool = True) -> Image.Image:
    """An 8-bit sRGB copy of a picture in any mode, shrunk to the working size.

    `info` has the key "converted" if a colour profile or an unusual range changed the pixels.
    """
    if upright:
        picture = ImageOps.exif_transpose(picture)
    size, profile, rescaled = picture.size, picture.info.get("icc_profile"), False
    if picture.mode.startswith(("I", "F")):  # convert() would clip deep grey to white.
        values = np.asarray(picture)
        white = white_level(values)
        rescaled = white != next((top for top in (1, 255) if values.max() <= top), 65535)
        picture = Image.fromarray(to_eight_bits(values, white))
    mode = _COLOUR_MODES.get(picture.mode, picture.mode)
    transform = srgb_transform(profile, mode) if isinstance(profile, bytes) else None
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", size, "white"), picture.convert("RGBA"))
    shown = picture.convert(mode if transform else "RGB")
    shown = shown.resize(_working_size(size), Image.Resampling.BICUBIC)
    if transform:
        shown = transform.apply(shown)
    shown.info = {"size": size, "converted": True} if transform or rescaled else {"size": size}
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
