"""The grounder: its file, and its verdicts on a photo's captions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock

import torch
from PIL import Image
from pydantic import ValidationError
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, nms

from panocap.config.schema import GrounderNetworks
from panocap.grounding.claims import Claim, Span, claims_of
from panocap.grounding.evidence import Evidence, Networks
from panocap.grounding.heads import Heads, Signals
from panocap.grounding.language import is_english
from panocap.grounding.masks import Masker
from panocap.grounding.tagger import Reader, find_phrases
from panocap.io.download import is_url
from panocap.io.formats import Format
from panocap.io.identity import cure_for, values_digest
from panocap.io.tensors import read_tensors, write_tensors
from panocap.io.weights import locate, shareable_name
from panocap.networks.hardware import Hardware
from panocap.regions.region import Region
from panocap.runtime.errors import PanocapError

FORMAT = Format("grounder", 1, cure="Copy it again from where it was made.")
_WINDOWS = (2, 2), (4, 2), (8, 3)  # Their sides and strides, in SigLIP's patches.
_REMEMBERED = 20_000  # Phrases, at 5 KB each.
_SURE, _SAME_BOX = 0.8, 0.85


@dataclass(frozen=True)
class Verdict:
    span: Span
    claim: Claim
    present: float
    boxes: Tensor  # [boxes, 4], the likeliest first. They mean little if it is not present.
    candidates: Tensor  # [candidates, 4], among which the pointer chose.
    confidence: float  # The pointer's weight on those boxes.
    detected: str  # The class of DETR that the phrase names, if any.


def network_digests(names: GrounderNetworks) -> dict[str, str]:
    """Each network's identity, by its role. What is missing is downloaded."""
    texts = ("proposer", "matcher", "reader")
    places = {role: locate(name, role in texts) for role, name in names if role != "heads"}
    return {role: values_digest(place) for role, place in places.items()}


def networks_of(path: Path) -> GrounderNetworks:
    try:
        names = GrounderNetworks.model_validate(read_tensors(path, FORMAT)[0].get("networks"))
    except ValidationError:
        raise FORMAT.damaged(path, "it does not name its networks") from None
    if any(is_url(name) for _, name in names):
        raise PanocapError(f"{path} would download from a URL. Use another grounder.")
    return names


class GroundingModel:
    def __init__(self, names: GrounderNetworks, hardware: Hardware) -> None:
        """With heads that are yet to be trained."""
        self.names, self.hardware = names, hardware
        self.networks, self.reader = Networks(names, hardware), Reader(names.reader, hardware)
        self._queries: dict[str, tuple[Tensor, Tensor]] = {}
        self._reading = Lock()  # A tokenizer must not be used by two threads at once.
        owl, siglip = (query.shape[1] for query in self.queries([Claim("photo")]))
        self.heads = Heads(self.reader.width, owl, siglip, len(self.networks.class_names))
        self.heads.eval().to(hardware.device)

    @classmethod
    def read(cls, path: Path, hardware: Hardware) -> "GroundingModel":
        names, (header, tensors) = networks_of(path), read_tensors(path, FORMAT)
        for role, digest in network_digests(names).items():
            if digest != header["digests"].get(role):
                place = locate(name := getattr(names, role), text=role == "reader")
                raise PanocapError(
                    f"{place} is damaged or was replaced: it is not the {name} that {path} was "
                    f"trained with. {cure_for(place)}"
                )
        model = cls(names, hardware)
        model.heads.load_state_dict(tensors)
        return model

    def write(self, path: Path) -> None:
        names = {
            role: name if role == "heads" else shareable_name(name) for role, name in self.names
        }
        header = FORMAT.header(networks=names, digests=network_digests(self.names))
        state = self.heads.state_dict()
        write_tensors(path, header, {n: t.half() if t.ndim > 1 else t for n, t in state.items()})

    def phrases(self, texts: Sequence[str]) -> list[list[Span]]:
        with self._reading:
            return find_phrases(self.reader, self.heads.tagger, texts)

    def is_english(self, text: str) -> bool:
        with self._reading:
            return is_english(text, self.networks.owl_tokenizer.tokenize)

    def queries(self, claims: Sequence[Claim]) -> tuple[Tensor, Tensor]:
        """OWL-ViT's and SigLIP's embeddings. Phrases repeat, so they are remembered."""
        prompts = [claim.prompt for claim in claims]
        with self._reading:
            if len(self._queries) > _REMEMBERED:
                self._queries = {p: self._queries[p] for p in prompts if p in self._queries}
            if new := [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._queries]:
                pairs = zip(
                    self.networks.owl_queries(new), self.networks.siglip_queries(new), strict=True
                )
                self._queries |= dict(zip(new, pairs, strict=True))
            owl, siglip = zip(*(self._queries[prompt] for prompt in prompts), strict=True)
        return torch.stack(owl), torch.stack(siglip)

    @torch.no_grad()
    def signals(self, seen: Evidence, claims: Sequence[Claim]) -> Signals:
        """Of all phrases of a photo's captions, in one row. There must be at least one."""
        seen = seen.map(Tensor.float)
        side = seen.patches.shape[1]
        means = [functional.avg_pool2d(seen.patches, min(k, side), step) for k, step in _WINDOWS]
        windows = self.networks.pooled(torch.cat([mean.flatten(1) for mean in means], 1).T)
        return self.heads.signals(seen, windows, claims, *self.queries(claims))

    @torch.no_grad()
    def judge(
        self, seen: Evidence, texts: Sequence[str], spans: Sequence[Sequence[Span]]
    ) -> list[list[Verdict]]:
        """A verdict for each span of each text."""
        verdicts: list[list[Verdict]] = [[] for _ in texts]
        owners = [(n, span) for n, of_text in enumerate(spans) for span in of_text]
        claims = [c for pair in zip(texts, spans, strict=True) for c in claims_of(*pair)]
        for first in range(0, len(claims), 256):  # A phrase takes 0.3 MB on its way.
            signals = self.signals(seen, some := claims[first : first + 256])
            present, (chance, linked) = self.heads.present(signals).tolist(), signals.link.max(1)
            for row, (chosen, confidence) in enumerate(self.heads.point(signals, some)):
                name = self.networks.class_names[linked[row]] if chance[row] > 0.5 else ""
                (n, span), boxes = owners[first + row], signals.boxes[row, chosen]
                verdicts[n].append(
                    Verdict(
                        span, some[row], present[row], boxes, signals.boxes[row], confidence, name
                    )
                )
        return verdicts

    def support(self, claims: Sequence[Claim], present: Sequence[float]) -> float:
        """A phrase that comes again is no further claim."""
        return self.heads.support(
            list(dict(zip((c.noun for c in claims), present, strict=True)).values())
        )

    @cached_property
    def masker(self) -> Masker:
        with self._reading:
            return Masker(self.names, self.networks)

    def regions(
        self, picture: Image.Image, seen: Evidence, verdicts: Sequence[Verdict]
    ) -> tuple[list[Region], int, list[list[int]]]:
        """The regions, how many of the first are DETR's own finds, and each verdict's indices."""
        detections, (scores, classes) = seen.detections.float(), seen.classes.float().max(1)
        sure = [n for n in nms(detections, scores, 0.7).tolist() if scores[n] >= _SURE]
        boxes = list(detections[sure])
        labels = [self.networks.class_names[classes[n]] for n in sure]
        queries: list[Tensor | None] = [None] * len(sure)
        indices: list[list[int]] = []
        for verdict in verdicts:
            label = verdict.detected or verdict.claim.noun
            indices.append([])
            for box in verdict.boxes:
                same = (n for n, other in enumerate(labels) if other == label)
                index = next(
                    (n for n in same if box_iou(box[None], boxes[n][None]) > _SAME_BOX), None
                )
                indices[-1].append(len(boxes) if index is None else index)
                if index is None:
                    boxes.append(box)
                    labels.append(label)
                    queries.append(
                        None if verdict.detected else self.queries([verdict.claim])[0][0]
                    )
        regions = self.masker(picture, torch.stack(boxes), labels, queries) if boxes else []
        return regions, len(sure), indices
