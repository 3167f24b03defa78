"""From the numbers that a picture stores to 8-bit sRGB: value ranges and colour profiles."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

from panocap.runtime.errors import PanocapError

_WHITES = (2**12 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)  # Of integers with more than 8 bits.
_OVERSHOOT = 0.2  # Resampling carries floats beyond black and white, by up to this share.
_PROFILE_MODES = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}
_SRGB_TOLERANCE = 3  # Levels of 255. The many sRGB profiles round differently.


def white_level(values: np.ndarray) -> int:
    """The value that stands for white. No format records it, so the brightest value must tell."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise PanocapError("none of its values is a finite number")
    low, peak = float(finite.min()), float(finite.max())
    whole = finite.dtype.kind != "f" or not (finite % 1).any()
    slack = _OVERSHOOT if finite.dtype.kind == "f" else 0
    if peak <= 1 + slack:
        white = 1
    elif peak <= 255 * (1 + slack):
        # Mostly small fractions may be a dark picture, or one from 0 to 1 with highlights.
        white = 255 if whole or np.percentile(finite, 99) > 16 else 0
    elif peak < 2**16 and not (finite.astype(np.int32) % 257).any():
        white = 2**16 - 1  # 8 bits that were stretched to 16.
    else:
        # A peak in the lowest quarter of a range may as well be the white of a smaller range.
        white = next((top for top in _WHITES if top / 4 < peak <= top + 1), 0)
    if not white or low < -slack * white:
        raise unclear_range(f"its values run from {low:g} to {peak:g}")
    return white


def unclear_range(cause: str) -> PanocapError:
    return PanocapError(
        f"{cause}, which leaves black and white unclear; convert it to 8 bits, from 0 to 255"
    )


def to_eight_bits(values: np.ndarray, white: int) -> np.ndarray:
    """NaN, which marks a pixel without data, becomes black."""
    scaled = np.nan_to_num(values.astype(np.float32) * (255 / white))
    return scaled.round().clip(0, 255).astype(np.uint8)


@lru_cache(maxsize=16)
def srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """From an embedded ICC profile to sRGB, for a picture in the mode RGB, L or CMYK.

    A profile that is sRGB already gives None, so that it changes no pixel by rounding. So does
    a profile that is damaged or is for another mode, which viewers ignore too.
    """
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if _PROFILE_MODES.get(source.profile.xcolor_space.strip()) != mode:
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    chart = Image.fromarray(np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8))
    chart = chart.convert(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > _SRGB_TOLERANCE else None
