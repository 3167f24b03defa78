"""Captioning photos, and grounding or checking a text in one."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from panocap.api.grounder import Grounder
from panocap.api.looks import blank_caption, is_graphic
from panocap.api.result import Candidate, Result, Word, preview_of, with_preview
from panocap.api.trained import Pointed, TrainedModel
from panocap.api.verdicts import check_threshold
from panocap.api.workers import side_by_side
from panocap.config.bases import base_in
from panocap.config.limits import MAX_BEAM, MAX_WORDS
from panocap.config.loading import defaults
from panocap.config.schema import Decoding
from panocap.config.starting import SHIPPED, grounder_file, model_files
from panocap.data.chunks import phrases_of
from panocap.data.decoding import read_ahead
from panocap.data.user_images import Input, expand, load
from panocap.data.words import as_sentence, join, tokenise
from panocap.models.beam import Hypothesis
from panocap.models.prompted import Prompted
from panocap.networks.hardware import Hardware, choose
from panocap.networks.vlm import Processor
from panocap.runtime.errors import PanocapError

ModelPath = str | os.PathLike[str]
_Loaded = tuple[str | None, Image.Image | PanocapError]
# From pictures and their captions' first words, to the captions and the regions behind the best.
_Writer = Callable[[list[Image.Image], str], tuple[list[list[Hypothesis]], list[Pointed]]]
_DETAIL = "Describe this picture in one paragraph."
# Once the default model has said this of a page or a chart, it no longer describes a scene.
_OPENINGS = {None: "A screenshot of", _DETAIL: "This is a screenshot of"}
_PROMPTED_WORDS = 120
_NOWHERE = Pointed([], {})


class Captioner:
    """A model file, or a pretrained model as it comes."""

    def __init__(
        self, model: TrainedModel | str | None, grounder: ModelPath | None, hardware: Hardware
    ) -> None:
        """Not public: use `load`. None is the default model."""
        self._given, self._grounder_path, self._hardware = model, grounder, hardware

    @classmethod
    def load(
        cls,
        path: ModelPath | Sequence[ModelPath] | None = None,
        *,
        segmenter: str | None = None,
        device: str = "auto",
        precision: str = "auto",
        trust: bool = False,
        grounder: ModelPath | None = None,
    ) -> "Captioner":
        """Read a model, and fetch the weights of the networks that it names.

        `path` is a model file, "starter", "hf-hub:OWNER/NAME" or such a model's folder. Without
        one it is the default model, or with `segmenter` the starter. Several files are an ensemble.
        `segmenter` replaces the model's own: a name from the default config, such as "light", or
        one for things and one for stuff, such as "mask_rcnn,deeplab". Only with `trust` may the
        file import plug-ins, or download from other places than the hub and the default config's.
        `grounder` is a file to check captions with, in place of the shipped one.
        """
        given = SHIPPED["starter" if segmenter else "default"] if path is None else path
        names = [os.fspath(p) for p in ([given] if isinstance(given, str | os.PathLike) else given)]
        hardware, base = choose(device, precision), base_in(names[0]) if len(names) == 1 else None
        # The default model waits until it is needed, since `check` and `ground` do without it.
        is_default = not base and model_files(names) == [SHIPPED["default"]]
        model = (
            None
            if is_default
            else base or TrainedModel(model_files(names), segmenter, trust, hardware)
        )
        captioner = cls(model, grounder, hardware)
        if segmenter and not isinstance(model, TrainedModel):
            raise PanocapError("This model takes no segmenter. Leave it out, or use the starter.")
        if base:  # What the user has named is loaded now, so that a wrong name fails here.
            _ = captioner._prompted
        return captioner

    @cached_property
    def _model(self) -> TrainedModel | None:
        if self._given is None:
            return TrainedModel([SHIPPED["default"]], None, False, self._hardware)
        return None if isinstance(self._given, str) else self._given

    @property
    def _base(self) -> str | None:
        if isinstance(self._given, str):
            return self._given
        return self._model.base if self._model else None

    @cached_property
    def _prompted(self) -> Prompted:
        if not self._base:
            raise PanocapError(
                "This model takes no prompt, and writes no detail. Use the default model, or "
                "another pretrained one."
            )
        return Prompted(self._base, self._hardware)

    @cached_property
    def _grounder(self) -> Grounder:
        return Grounder(grounder_file(self._grounder_path), self._hardware)

    def check(self, image: Input, captions: Any, **options: Any) -> Any:
        """Which phrases of a text, or of each of a list, are in the photo. See `Grounder.check`."""
        return self._grounder.check(image, captions, **options)

    def caption(self, images: Input | Iterable[Input], **options: Any) -> list[Result]:
        """The results of `stream`, as a list."""
        return list(self.stream(images, **options))

    def stream(
        self,
        images: Input | Iterable[Input],
        *,
        best: int = 1,
        attention: bool = False,
        beam: int | None = None,
        max_words: int | None = None,
        sentence: bool = False,
        detail: bool = False,
        prompt: str | None = None,
        check: bool | None = None,
        threshold: float | None = None,
    ) -> Iterator[Result]:
        """A result for each file, file in a folder, PIL image or array, in order.

        Only a few dozen photos are in memory at a time, and a bad one does not stop the rest.
        `beam` and `max_words` replace the model file's. `sentence` adds a capital and a full stop.
        `detail` writes a paragraph, and `prompt` asks for any text. With `check`, which is
        on for the default model, the grounder gives the phrases, and captions that pass come first.
        """
        limits = ((best, MAX_BEAM), (beam, MAX_BEAM), (max_words, MAX_WORDS))
        if any(value is not None and not 1 <= value <= most for value, most in limits):
            raise PanocapError(
                "best, beam and max_words must each be at least 1. "
                f"The first two may be up to {MAX_BEAM}, and max_words up to {MAX_WORDS:,}."
            )
        if prompt is not None and (detail or not prompt.strip()):
            raise PanocapError("Give either a prompt that has some text, or detail, and not both.")
        prompt = _DETAIL if detail else prompt
        model = None if prompt else self._model
        usual = model.decoding if model else _prompted_decoding()
        changes = {"beam": max(beam or usual.beam, best), "max_words": max_words or usual.max_words}
        decoding = usual.model_copy(update=changes)
        write = partial(model.write, decoding=decoding) if model else self._asking(prompt, decoding)
        threshold = defaults().grounder.threshold if threshold is None else threshold
        check_threshold(threshold)
        check = self._given is None if check is None else check
        # A pretrained model has no attention to show, so the grounder finds its phrases' regions.
        grounder = self._grounder if check or (attention and self._base) else None
        size = 8 if self._hardware.device.type == "cpu" else 64

        def captioned(loaded: Iterable[_Loaded]) -> Iterator[Result]:
            photos = iter(loaded)
            while batch := list(islice(photos, size)):
                pictures = [picture for _, picture in batch if isinstance(picture, Image.Image)]
                described = self._describe(pictures, write, prompt) if pictures else []
                results = [_result(*pair, attention, sentence) for pair in described]
                if grounder:
                    results = grounder.vetted(
                        pictures, results, threshold, check, detail, attention
                    )
                for path, picture in batch:
                    if isinstance(picture, PanocapError):
                        yield Result(path, error=str(picture))
                    else:
                        result = results.pop(0)
                        result = replace(result, path=path, candidates=result.candidates[:best])
                        yield with_preview(result, b"" if path else preview_of(picture))

        loaded = read_ahead(load, expand(images))
        # The first photo goes alone, so that its caption does not wait for a whole batch.
        yield from captioned(islice(loaded, 1))
        if model and model.shares_cores:
            # A language model reads all its weights at each word, however few the photos are.
            yield from side_by_side(captioned, loaded, size if self._base else size // 2)
        elif model and grounder and self._base:
            yield from side_by_side(captioned, loaded, device=self._hardware.device)
        else:
            yield from captioned(loaded)

    def ground(
        self, image: Input, text: str, *, check: bool | None = None, threshold: float | None = None
    ) -> Result:
        """The photo's `regions`, and the weights on them with which the model would write `text`.

        A word that the model does not know has its entry too. A bad photo gives an `error`.
        With `check`, and for any pretrained model, the grounder answers in the model's place.
        """
        words = tokenise(text) if isinstance(text, str) else []
        if not 1 <= len(words) <= MAX_WORDS:
            raise PanocapError(f"The text to ground must be a string of 1 to {MAX_WORDS:,} words.")
        if check or not isinstance(self._given, TrainedModel) or self._given.base:
            return self._grounder.check(image, text, threshold=threshold, attention=True)
        path, picture = load(image)
        if isinstance(picture, PanocapError):
            return Result(path, error=str(picture))
        [pointed] = self._given.point([picture], [words])
        if not pointed.weights:
            raise PanocapError("This model has no attention to ground words by. Use one that has.")
        result = _grounded(Result(path, join(words)), words, pointed, attention=True)
        return with_preview(result, b"" if path else preview_of(picture))

    def _asking(self, prompt: str | None, decoding: Decoding) -> _Writer:
        """An adapter knows its one prompt, so any other goes to the base alone."""
        model = self._prompted
        processor = Processor(model.base, prompt)
        return lambda photos, opening: (list(model.write(photos, processor, decoding, opening)), [])

    def _describe(
        self, pictures: list[Image.Image], write: _Writer, prompt: str | None
    ) -> Iterator[tuple[list[Hypothesis] | str, Pointed]]:
        """For each picture, its captions or else an error, and the regions behind the best."""
        if self._base:
            opening = _OPENINGS.get(prompt, "") if self._given is None else ""
            ranked, pointed = _by_looks(pictures, write, opening), [_NOWHERE] * len(pictures)
        else:
            ranked, pointed = write(pictures, "")
        for texts, regions in zip(ranked, pointed, strict=True):
            if not texts[0].words:
                yield "the model wrote an empty caption", regions
            elif prompt and not texts[0].finished:
                yield "the model ended no sentence in time; allow it more words", regions
            else:
                yield [text for text in texts if text.finished or not prompt], regions


def _by_looks(pictures: list[Image.Image], write: _Writer, opening: str) -> list[list[Hypothesis]]:
    """A blank picture gets a plain answer, and a graphic's captions begin with `opening`."""
    ranked, groups = {}, defaultdict(list)
    for place, picture in enumerate(pictures):
        if text := blank_caption(picture):
            ranked[place] = [Hypothesis([], tokenise(text), text, 0, True)]
        else:
            groups[opening if opening and is_graphic(picture) else ""].append(place)
    for first_words, places in groups.items():
        written, _ = write([pictures[place] for place in places], first_words)
        ranked |= dict(zip(places, written, strict=True))
    return [ranked[place] for place in range(len(pictures))]


def _prompted_decoding() -> Decoding:
    return defaults().decoding.model_copy(update={"beam": 1, "max_words": _PROMPTED_WORDS})


def _result(
    texts: list[Hypothesis] | str, pointed: Pointed, attention: bool, sentence: bool
) -> Result:
    if isinstance(texts, str):
        return Result(None, error=texts)
    candidates = [
        Candidate(
            as_sentence(h.text) if sentence else h.text, h.log_probability, h.score, h.finished
        )
        for h in texts
        if h.words
    ]
    result = Result(None, candidates[0].caption, candidates=candidates)
    return result if pointed is _NOWHERE else _grounded(result, texts[0].words, pointed, attention)


def _grounded(result: Result, words: list[str], pointed: Pointed, attention: bool) -> Result:
    table = np.concatenate([np.zeros((len(words), 0)), *pointed.weights.values()], 1)
    weighted = [Word(*pair) for pair in zip(words, table.round(4).tolist(), strict=True)]
    phrases = phrases_of(words, pointed.weights)
    return replace(result, regions=pointed.regions, words=weighted * attention, phrases=phrases)
