"""Checking anyone's captions against their photos."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from operator import index
from pathlib import Path
from typing import Any, overload

from PIL import Image

from panocap.api.result import Result, as_segment, preview_of, with_preview
from panocap.api.verdicts import check_threshold, judged
from panocap.api.workers import side_by_side
from panocap.config.loading import defaults
from panocap.config.starting import grounder_file
from panocap.data.decoding import read_ahead
from panocap.data.readers.cleaning import MAX_CHARACTERS, blanked, has_words
from panocap.data.user_images import Input, load
from panocap.grounding.claims import Span
from panocap.grounding.evidence import Evidence
from panocap.grounding.model import GroundingModel
from panocap.io.formats import Json
from panocap.networks.hardware import Hardware, choose
from panocap.runtime.errors import PanocapError

Caption = str | tuple[str, Sequence[Span] | None]  # A text, or a text with its phrases' spans.
Loaded = Image.Image | PanocapError
NOT_ENGLISH = "the caption is not in English, the only language that can be checked; translate it"


class Grounder:
    """Finds a caption's phrases, how likely each is in the photo, and where."""

    def __init__(self, path: Path, hardware: Hardware) -> None:
        """Not public: use `load`."""
        self._model = GroundingModel.read(path, hardware)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
    ) -> "Grounder":
        """Read the shipped grounder or another, and fetch the networks that it names."""
        return cls(grounder_file(path), choose(device, precision))

    def phrases(self, text: str) -> list[Span]:
        """Where the phrases that claim something is in the photo start and end, in characters."""
        return self._model.phrases([blanked(text)])[0]

    @overload
    def check(self, image: Input, captions: str, **options: Any) -> Result: ...
    @overload
    def check(self, image: Input, captions: Sequence[Caption], **options: Any) -> list[Result]: ...
    def check(
        self, image: Input, captions: Sequence[Caption], **options: Any
    ) -> Result | list[Result]:
        """A result for one text, or a list of results for a list. The options are `stream`'s.

        One text also takes `spans`, which replace the tagger's phrases.
        """
        is_one = isinstance(captions, str)
        several = (
            [(captions, options.pop("spans", None))] if isinstance(captions, str) else captions
        )
        [results] = self.stream([(image, several)], **options)
        return results[0] if is_one else results

    def stream(
        self,
        photos: Iterable[tuple[Input, Sequence[Caption]]],
        *,
        threshold: float | None = None,
        prune: bool = False,
        attention: bool = False,
    ) -> Iterator[list[Result]]:
        """For each photo with its captions, their results. A bad one does not stop the rest.

        A phrase is judged absent if `present` is below `threshold`.
        """
        threshold = defaults().grounder.threshold if threshold is None else threshold
        check_threshold(threshold)
        for path, picture, measured in self.measured(photos):
            preview = preview_of(picture) if not path and isinstance(picture, Image.Image) else b""
            results = (judged(path, each, threshold, prune, attention) for each in measured)
            yield [with_preview(result, preview) for result in results]

    def measured(
        self, photos: Iterable[tuple[Input, Sequence[Caption]]]
    ) -> Iterator[tuple[str | None, Loaded, list[Json]]]:
        """Not public: each photo's path and picture, and what `measure` gives."""

        def work(group: list[Any]) -> Iterator[Any]:
            paths, pictures, captions = zip(*group, strict=True)
            return zip(paths, pictures, self.measure(pictures, captions), strict=True)

        def opened(photo: tuple[Input, Sequence[Caption]]) -> tuple[Any, ...]:
            return *load(photo[0]), [photo[1]] if isinstance(photo[1], str) else photo[1]

        loaded = read_ahead(opened, photos)
        # The first photo has all cores to itself, so that its result comes soon.
        if first := list(islice(loaded, 1)):
            yield from work(first)
        yield from side_by_side(work, loaded, 2, self._model.hardware.device)

    def measure(
        self, pictures: Sequence[Loaded], captions: Sequence[Sequence[Caption]]
    ) -> Iterator[list[Json]]:
        """Not public: for each picture's captions, the plain data that `judged` takes."""
        records = [
            [self._read(c, p) for c in texts] for p, texts in zip(pictures, captions, strict=True)
        ]
        wanted = [any("error" not in record for record in of_photo) for of_photo in records]
        sound = [
            p for p, w in zip(pictures, wanted, strict=True) if w and isinstance(p, Image.Image)
        ]
        evidence = zip(sound, self._model.networks.see(sound), strict=True)
        for of_photo, is_wanted in zip(records, wanted, strict=True):
            if is_wanted:
                self._fill(
                    [record for record in of_photo if "error" not in record], *next(evidence)
                )
            yield of_photo

    def vetted(
        self,
        pictures: list[Image.Image],
        results: list[Result],
        threshold: float,
        choose: bool,
        prune: bool,
        attention: bool,
    ) -> list[Result]:
        """Not public: a captioner's results, with the grounder's phrases.

        With `choose`, candidates that pass come first, and `prune` then drops false sentences.
        """
        vetted = []
        evidence = self._model.networks.see(pictures)
        for picture, result, seen in zip(pictures, results, evidence, strict=True):
            candidates = result.candidates
            records = [self._read(candidate.caption, picture) for candidate in candidates]
            if not records or any("error" in record for record in records):
                vetted.append(result)  # A caption in another language stands unchecked.
                continue
            self._fill(records, picture, seen)
            checked = [judged(None, record, threshold, prune, attention) for record in records]
            pairs = [
                (replace(c, support=r.support), r) for c, r in zip(candidates, checked, strict=True)
            ]
            if choose:
                pairs.sort(key=lambda pair: (not pair[0].finished, _doubt(pair[1])))
            best = pairs[0][1]
            # If every sentence fails, the caption stays whole, and its support shows it.
            if choose and best.pruned and best.pruned != best.caption:
                self._fill(records := [{"caption": best.pruned, "phrases": None}], picture, seen)
                best = judged(None, records[0], threshold, words=attention)
            vetted.append(replace(best, candidates=[c for c, _ in pairs], pruned=None))
        return vetted

    def _read(self, caption: Caption, picture: Loaded) -> Json:
        """The caption with its spans, if the user gave any, or with the reason to refuse it."""
        text, spans = caption if isinstance(caption, tuple | list) else (caption, None)
        plain = blanked(text).strip() if isinstance(text, str) else ""
        if isinstance(picture, PanocapError):
            error = str(picture)
        elif not has_words(plain):
            error = "the caption has no words"
        elif len(plain) > MAX_CHARACTERS:
            error = f"the caption has over {MAX_CHARACTERS:,} characters; cut it into parts"
        elif not self._model.is_english(plain):
            error = NOT_ENGLISH
        elif spans is not None and (spans := _sound_spans(text, spans)) is None:
            error = (
                "each span must be a start and an end, in characters, around words of the caption"
            )
        else:
            return {"caption": text, "phrases": spans}
        return {"caption": text if isinstance(text, str) else "", "error": error}

    def _fill(self, records: list[Json], picture: Image.Image, seen: Evidence) -> None:
        model, texts = self._model, [blanked(record["caption"]) for record in records]
        tagged = zip(records, model.phrases(texts), strict=True)
        spans = [
            found if record["phrases"] is None else record["phrases"] for record, found in tagged
        ]
        verdicts = model.judge(seen, texts, spans)
        regions, found, indices = model.regions(
            picture, seen, [v for each in verdicts for v in each]
        )
        size, chosen = picture.info["size"], iter(indices)
        segments = [vars(as_segment(region, size)) for region in regions]
        for record, of_text in zip(records, verdicts, strict=True):
            places = {n: n for n in range(found)}  # A caption keeps only its own phrases' regions.
            record["phrases"] = [
                (
                    v.span,
                    round(v.present, 4),
                    [places.setdefault(n, len(places)) for n in next(chosen)],
                    round(v.confidence, 4),
                )
                for v in of_text
            ]
            record |= {
                "support": round(
                    model.support([v.claim for v in of_text], [v.present for v in of_text]), 4
                ),
                "size": size,
                "found": found,
            }
            record["regions"] = [segments[n] for n in places]


def _doubt(result: Result) -> float:
    """Zero for a caption that passes, so that the captioner's own order decides among those."""
    return 0 if all(phrase.regions for phrase in result.phrases) else 1 - (result.support or 0)


def _sound_spans(text: str, spans: Any) -> list[Span] | None:
    with suppress(TypeError, ValueError):
        pairs = [(index(start), index(end)) for start, end in spans]
        if all(0 <= a < b <= len(text) and any(map(str.isalnum, text[a:b])) for a, b in pairs):
            return sorted(set(pairs))
    return None
