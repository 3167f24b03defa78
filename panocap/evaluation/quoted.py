"""The papers' own figures. They stand beside ours only on the same data, marked as quoted."""

from panocap.evaluation.scores import METRICS
from panocap.io.formats import Json

# In the order of METRICS. "Show, Attend and Tell" gives its BLEU without the brevity penalty.
_FIGURES: dict[tuple[str, str], Json] = {
    ("coco", "table1"): {
        "Soft-Attention": (70.7, 49.2, 34.4, 24.3, "", 23.9, ""),
        "Hard-Attention": (71.8, 50.4, 35.7, 25.0, "", 23.0, ""),
        "DetectionAtt": (77.1, 60.4, 45.4, 33.7, 55.6, 26.3, 112.3),
        "InstanceSegAtt": (77.9, 61.4, 46.7, 34.9, 56.3, 27.0, 117.3),
        "PanopticSegAtt (w/o Dual-Attend)": (78.2, 61.8, 46.9, 34.9, 56.4, 26.9, 118.2),
        "PanopticSegAtt": (78.1, 61.7, 47.1, 35.3, 56.6, 27.3, 119.4),
    },
    ("coco", "table3"): {
        "DetectionAtt": (76.9, 61.0, 45.5, 35.7, 57.0, 26.6, 112.2),
        "InstanceSegAtt": (78.4, 62.6, 48.3, 37.0, 57.5, 27.2, 117.8),
        "PanopticSegAtt": (79.2, 63.8, 49.5, 38.1, 58.2, 27.6, 120.9),
    },
    ("flickr8k", "table1"): {
        "Soft-Attention": (67.0, 44.8, 29.9, 19.5, "", 18.9, ""),
        "Hard-Attention": (67.0, 45.7, 31.4, 21.3, "", 20.3, ""),
    },
}


def quoted(source: str | None, table: str, ours: list[Json]) -> list[Json]:
    """Rows like `ours`, for those of its methods that a paper reports on this data."""
    methods = {row["method"] for row in ours}
    return [
        dict.fromkeys(ours[0], "")
        | {"method": method, "stage": "quoted", **dict(zip(METRICS, figures, strict=True))}
        for method, figures in _FIGURES.get((str(source), table), {}).items()
        if method in methods
    ]
