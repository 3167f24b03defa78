"""pycocoevalcap's scores, with what it takes to score any subset again without Java."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from panocap.evaluation import meteor
from panocap.evaluation.java import tokenise
from panocap.io.files import read_json, write_json
from panocap.io.formats import Format, Json, read_header, read_lines, write_lines
from panocap.runtime.errors import PanocapError, some
from panocap.runtime.progress import log
from panocap.training.metrics import bleu_counts

FORMAT = Format("scores", 1)
METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L", "METEOR", "CIDEr")
SUBSET = Format("subset", 1)


@dataclass(frozen=True)
class Scores:
    corpus: dict[str, float]  # Unscaled. Empty if there are no images.
    images: list[Json]  # id, tokenised texts, BLEU's and METEOR's counts, ROUGE-L, CIDEr.

    def ciders(self) -> dict[str, float]:
        """Each image's CIDEr x100, by its id and in order."""
        return {image["id"]: 100 * image["CIDEr"] for image in self.images}

    def write(self, path: Path) -> None:
        write_lines(path, FORMAT.header(images=len(self.images), scores=self.corpus), self.images)

    @classmethod
    def read(cls, path: Path) -> "Scores":
        return cls(read_header(path, FORMAT)["scores"], list(read_lines(path, FORMAT)))


def score_captions(captions: Mapping[str, str], references: Mapping[str, Sequence[str]]) -> Scores:
    """Score one caption per image against all of its raw references."""
    if extra := [id for id in captions if not references.get(id)]:
        raise PanocapError(f"There are no references for the images {some(extra)}.")
    if missing := [id for id in references if id not in captions]:
        raise PanocapError(f"There are no predictions for the images {some(missing)}.")
    if not references:
        return Scores({}, [])
    texts = [text for theirs in references.values() for text in theirs]
    _note_language(texts)
    lines = iter(tokenise([*texts, *(captions[id] for id in references)]))
    theirs = [list(islice(lines, len(own))) for own in references.values()]
    ours = list(lines)
    counts = meteor.alignment_counts(ours, theirs)
    pairs = zip(ours, theirs, strict=True)
    ngrams = [
        bleu_counts(caption.split(), [text.split() for text in own]) for caption, own in pairs
    ]
    fields = ("id", "caption", "references", "bleu", "meteor")
    rows = zip(references, ours, theirs, ngrams, counts, strict=True)
    return rescore([dict(zip(fields, row, strict=True)) for row in rows])


def rescore(images: Sequence[Json]) -> Scores:
    """Score these images by themselves: CIDEr's document frequencies come from them alone."""
    if not images:
        return Scores({}, [])
    if len(images) == 1:
        log.warning("CIDEr needs a corpus: for a single image it is always 0")
    theirs = {row: image["references"] for row, image in enumerate(images)}
    ours = {row: [image["caption"]] for row, image in enumerate(images)}
    if not any(text for texts in theirs.values() for text in texts):
        raise PanocapError("The references hold no words. Check the references.")
    bleu, _ = Bleu(4).compute_score(theirs, ours, verbose=0)
    rouge, rouges = Rouge().compute_score(theirs, ours)
    cider, ciders = Cider().compute_score(theirs, ours)
    totals = meteor.additive([image["meteor"] for image in images]).sum(0)
    corpus = (*bleu, rouge, meteor.score_totals(totals), cider)
    return Scores(
        dict(zip(METRICS, map(float, corpus), strict=True)),
        [
            image | {"ROUGE-L": float(rouge), "CIDEr": float(cider)}
            for image, rouge, cider in zip(images, rouges, ciders, strict=True)
        ],
    )


def _note_language(references: Sequence[str]) -> None:
    common = {"the", "of", "and", "with", "on", "is", "in", "at", "to"}
    english = sum(not common.isdisjoint(text.lower().split()) for text in references)
    if len(references) >= 10 and english < 0.3 * len(references):
        log.warning(
            "the references do not look English: METEOR's stems, synonyms and paraphrases are "
            "English-only, so go by the other scores"
        )


def write_subset(path: Path, ids: Iterable[str], **about: str) -> None:
    write_json(path, SUBSET.header(ids=sorted(ids), **about))


def read_subset(path: Path) -> Json:
    """The photos' `ids`, and whatever was said about them."""
    return SUBSET.check(read_json(path), path)
