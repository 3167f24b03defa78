"""Print the counts of photos and words, beside the paper's."""

from collections import Counter
from pathlib import Path

from panocap.data.entries import SPLITS, read_captions
from panocap.data.images import skipped_ids
from panocap.data.vocabulary import Vocabulary
from panocap.evaluation.subset import read_subset
from panocap.evaluation.tables import aligned, write_table

# Quoted from Sections 6.1 and 6.3.1.
_PAPER = {"train": (113287, 12967), "val": (5000, 570), "test": (5000, 608)}
_PAPER_WORDS = 9587


def run(images: Path, captions: Path, vocabulary: Path, dense: Path, summary: Path) -> None:
    splits = {entry.id: entry.split for entry in read_captions(captions)}
    chosen = read_subset(dense)
    photos, crowded = Counter(splits.values()), Counter(map(splits.get, chosen["ids"]))
    counts = [
        *((f"{split} photos", photos[split], _PAPER[split][0]) for split in SPLITS),
        *(
            (f"dense {split} photos, by {chosen['boxes']} boxes", crowded[split], _PAPER[split][1])
            for split in SPLITS
        ),
        ("words", len(Vocabulary.read(vocabulary).words), _PAPER_WORDS),
        ("photos left out", len(skipped_ids(images)), ""),
    ]
    columns = ("count", "here", "paper (all of COCO)")
    rows = [dict(zip(columns, row, strict=True)) for row in counts]
    write_table(summary, rows)
    print(f"\n{aligned(rows)}\n")
