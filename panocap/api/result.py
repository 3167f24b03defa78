"""What captioning and grounding give back."""

from dataclasses import dataclass, field
from typing import Any

from panocap.data.chunks import Phrase
from panocap.regions.geometry import box_at
from panocap.regions.region import Region


@dataclass(frozen=True)
class Candidate:
    caption: str
    log_probability: float


@dataclass(frozen=True)
class Segment:
    label: str
    kind: str  # "things", "stuff" or "grid"
    box: list[float]  # x0, y0, x1, y1 in the pixels of the upright photo.
    # COCO's run-length form. It spans the photo, at a size of its own.
    mask: dict[str, Any] = field(repr=False)


def as_segment(region: Region, size: tuple[int, int]) -> Segment:
    return Segment(region.label, region.kind, box_at(region, size).round(1).tolist(), region.mask)


@dataclass(frozen=True)
class Word:
    text: str
    weights: list[float]  # The attention on each of the result's `regions`.


@dataclass(frozen=True)
class Result:
    """What became of one photo. It has either a `caption` or an `error`."""

    path: str | None  # None for a picture or an array.
    caption: str | None = None
    error: str | None = None
    candidates: list[Candidate] = field(default_factory=list)  # Best first.
    regions: list[Segment] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)  # With `attention`, and from `ground`.
    phrases: list[Phrase] = field(default_factory=list)
