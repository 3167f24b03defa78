"""Training the grounder on a run's photos, phrases and objects."""

import re
from collections import defaultdict
from pathlib import Path
from random import Random

import torch

from panocap.config.schema import FitGrounder, Precision
from panocap.data.entries import Entry, read_captions, select
from panocap.data.photos import read_images
from panocap.data.phrases import Phrases
from panocap.evaluation.checking import auroc
from panocap.evaluation.hallucination import OBJECTS, Synonyms
from panocap.grounding import fit
from panocap.grounding.claims import claims_of
from panocap.grounding.frames import Frames
from panocap.grounding.model import GroundingModel
from panocap.grounding.questions import Described, questions_for
from panocap.grounding.remembered import remembered
from panocap.networks.hardware import claim
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log

# By CHAIR's synonyms, their last words would give these the wrong class, or none.
_COMPOUNDS = dict.fromkeys(("toilet bowl", "toilet seat"), "toilet") | {"remote control": "remote"}
_COMPOUNDS |= dict.fromkeys(("coffee table", "side table", "end table", "desk", "seat"), "")


def fit_grounder(
    settings: FitGrounder,
    precision: Precision,
    images: Path,
    captions: Path,
    phrases: Path,
    objects: list[Path],
    synonyms: Path,
    evidence: Path,
    device: str,
    grounder: Path,
) -> None:
    names, sentences = Synonyms.read(synonyms), Phrases.read(phrases).sentences
    held = {id: set(n) for path in objects for id, n in OBJECTS.read(path)["photos"].items()}
    photos = {photo.id: photo for photo in read_images(images)}
    entries = _chosen(read_captions(captions, "train", "val"), settings)
    pointed = [e.id for e in entries if any(s.spans for s in sentences.get(e.id, []))]
    if not pointed:
        raise PanocapError(
            f"No photo of {phrases} has phrases in the layout of Flickr30k Entities, which the "
            "grounder learns from. Join flickr8k, as config/grounder.yaml does."
        )

    def class_of(noun: str) -> str:
        endings = (name for end, name in _COMPOUNDS.items() if re.search(rf"\b{end}s?$", noun))
        return next(endings, names.head_class(noun))

    random = Random(0)
    torch.manual_seed(0)
    with claim(device, precision) as hardware:
        model = GroundingModel(settings.networks, hardware)
        stored = remembered(model, [photos[entry.id] for entry in entries], evidence)
        seen = dict(zip((entry.id for entry in entries), stored, strict=True))
        frames = Frames([s for group in sentences.values() for s in group], names.names)
        fit.fit_tagger(model, frames, settings.sentences, random)

        described: dict[str, dict[str, Described]] = defaultdict(dict)
        for entry in entries:
            tagged = zip(entry.references, model.phrases(entry.references), strict=True)
            claims = [claim for text, spans in tagged for claim in claims_of(text, spans)]
            photo = Described(claims, held.get(entry.id), seen[entry.id].overview)
            described[entry.split] |= {entry.id: photo} if claims else {}
        claims = [claim for photo in described["train"].values() for claim in photo.claims]
        fit.fit_link(model, claims, [*names.names, *_COMPOUNDS], class_of)
        with_boxes = ((seen[id], sentences[id]) for id in pointed)
        fit.fit_pointer(model, *fit.pointing_examples(model, with_boxes))

        for split in ("train", "val"):
            questions = questions_for(list(described[split].values()), class_of, random)
            asked = zip(map(seen.__getitem__, described[split]), questions, strict=True)
            signals, answers = fit.presence_examples(model, asked)
            if split == "train":
                fit.fit_judge(model, signals, answers)
        fit.fit_coupling(model, signals, answers, list(map(len, questions)))
        present = model.heads.present(signals).detach().cpu().numpy()
        log.info(f"AUROC {100 * auroc(present, answers.cpu().numpy()):.1f} on held-out phrases")
        model.write(grounder)


def _chosen(entries: list[Entry], settings: FitGrounder) -> list[Entry]:
    """Each source of a join gives as many photos. Their ids start with its name."""
    by_source = defaultdict(list)
    for entry in entries:
        by_source[entry.id.partition("/")[0] if "/" in entry.id else ""].append(entry)
    limit = {"train": settings.photos, "val": settings.held_out}
    return [
        entry
        for source, of_source in by_source.items()
        for entry in select(of_source, limit, source)
    ]
