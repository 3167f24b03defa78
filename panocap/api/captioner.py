"""Captioning photos with a model file, and grounding a text in one."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, TypeAdapter, ValidationError

from panocap.api.result import (
    Candidate,
    Result,
    Segment,
    Word,
    as_segment,
    preview_of,
    with_preview,
)
from panocap.api.workers import side_by_side
from panocap.config.conflicts import finds
from panocap.config.limits import MAX_BEAM, MAX_WORDS
from panocap.config.loading import defaults
from panocap.config.plugins import is_plugin
from panocap.config.schema import Decoding, Recipe
from panocap.config.schema import Segmenter as SegmenterSettings
from panocap.config.starting import STARTER
from panocap.data.chunks import Phrase, phrases_of
from panocap.data.decoding import read_ahead
from panocap.data.user_images import Input, expand, load
from panocap.data.words import join, tokenise
from panocap.features import KIND_OF
from panocap.features.batch import collate
from panocap.features.live import Extractor
from panocap.features.weights import network_names
from panocap.io.download import public_url
from panocap.io.identity import cure_for, values_digest
from panocap.io.weights import locate, would_fetch_url
from panocap.models.beam import attention_of, beam_search
from panocap.models.ensemble import combine
from panocap.models.file import ModelFile, members_of, untrusted, views_of
from panocap.networks.hardware import Hardware, choose
from panocap.regions.region import Region
from panocap.runtime.errors import PanocapError

ModelPath = str | os.PathLike[str]
_Loaded = tuple[str | None, Image.Image | PanocapError]
_BATCH = 8


@dataclass(frozen=True)
class _Extracted:
    size: tuple[int, int]
    regions: dict[str, list[Region]]
    features: dict[str, np.ndarray]
    preview: bytes  # Of a picture or an array, which a notebook cannot read again from a file.


class Captioner:
    """Segments, pools and decodes with the code that made the model's training features."""

    def __init__(self, file: ModelFile, segmenters: dict[str, Any], hardware: Hardware) -> None:
        """Not public: use `load`."""
        self._file, self._hardware = file, hardware
        self._decoding = file.search_settings()
        recipe = Recipe.model_validate(file.recipe["features"])
        min_area = file.recipe["segmenters"].get("stuff", {}).get("min_area", 0)
        grid = "grid" in views_of(file.architecture)
        self._extractor = Extractor(recipe, segmenters, min_area, grid, hardware)
        file.model.to(hardware.device)
        decoders = [member.model for member in members_of(file.architecture)]
        # Large segmenters use all cores well, and a plug-in may not be thread-safe.
        self._shares_cores = (
            hardware.device.type == "cpu"
            and all(settings.kind == "light" for settings in segmenters.values())
            and not any(map(is_plugin, [recipe.backbone, recipe.overview or "", *decoders]))
        )

    @classmethod
    def load(
        cls,
        path: ModelPath | Sequence[ModelPath] | None = None,
        *,
        segmenter: str | None = None,
        device: str = "auto",
        precision: str = "auto",
        trust: bool = False,
    ) -> "Captioner":
        """Read a model file, and fetch the weights of the networks that it names.

        Without a `path` it is the starter model, and several paths make an ensemble.
        `segmenter` replaces the model's own: a name from the default config, such as "light", or
        one for things and one for stuff, such as "mask_rcnn,deeplab". Only with `trust` may the
        file import plug-ins, or download from other places than the hub and the default config's.
        """
        paths = _model_paths(path)
        file = combine(paths, trust) if paths[1:] else ModelFile.read(paths[0], trust)
        path = paths[0]
        try:
            if any(part["kind"] == "imported" for part in file.recipe["segmenters"].values()):
                raise PanocapError(
                    f"{path} was trained on imported features, which panocap cannot compute for a "
                    "new photo. Use a model that was trained on panocap's own."
                )
            recipe = Recipe.model_validate(file.recipe["features"])
            kinds = sorted(file.recipe["segmenters"])
            segmenters = {kind: _segmenter(file, kind, segmenter, path) for kind in kinds}
        except (ValidationError, LookupError, TypeError, AttributeError) as error:
            cause = " ".join(line.strip() for line in str(error).splitlines()[:3])
            raise PanocapError(
                f"{path} has a recipe that this panocap does not take ({cause[:200]}). Get a sound "
                "copy, or upgrade panocap."
            ) from None
        if not trust:
            _check_trust([recipe, *segmenters.values()], path)
        _check_networks(file, {"features": recipe} | ({} if segmenter else segmenters), path)
        return cls(file, segmenters, choose(device, precision))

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
    ) -> Iterator[Result]:
        """A result for each file, file in a folder, PIL image or array, in order.

        Only a few dozen photos are in memory at a time, and a bad one does not stop the rest.
        `beam` and `max_words` replace the model file's. `sentence` adds a capital and a full stop.
        """
        limits = ((best, MAX_BEAM), (beam, MAX_BEAM), (max_words, MAX_WORDS))
        if any(value is not None and not 1 <= value <= most for value, most in limits):
            raise PanocapError(
                "best, beam and max_words must each be at least 1. "
                f"The first two may be up to {MAX_BEAM}, and max_words up to {MAX_WORDS:,}."
            )
        usual = self._decoding
        changes = {"beam": max(beam or usual.beam, best), "max_words": max_words or usual.max_words}
        decoding = usual.model_copy(update=changes)

        def captioned(loaded: Iterable[_Loaded]) -> Iterator[Result]:
            extracted = self._extract_features(loaded)
            while batch := list(islice(extracted, _BATCH)):
                good = [(path, photo) for path, photo in batch if isinstance(photo, _Extracted)]
                results = self._describe(good, decoding, best, attention, sentence)
                for path, photo in batch:
                    sound = isinstance(photo, _Extracted)
                    yield next(results) if sound else Result(path, error=str(photo))

        loaded = read_ahead(load, expand(images))
        # The first photo goes alone, so that its caption does not wait for a whole batch.
        yield from captioned(islice(loaded, 1))
        yield from side_by_side(captioned, loaded) if self._shares_cores else captioned(loaded)

    def ground(self, image: Input, text: str) -> Result:
        """The photo's `regions`, and the weights on them with which the model would write `text`.

        A word that the model does not know has its entry too. A bad photo gives an `error`.
        """
        file, words = self._file, tokenise(text) if isinstance(text, str) else []
        if not 1 <= len(words) <= MAX_WORDS:
            raise PanocapError(f"The text to ground must be a string of 1 to {MAX_WORDS:,} words.")
        [(path, photo)] = self._extract_features([load(image)])
        if not isinstance(photo, _Extracted):
            return Result(path, error=str(photo))
        batch = collate([photo.features], self._hardware.device)
        with self._hardware.autocast():
            ids = file.model.tokenizer.encode(" ".join(words))
            [weights] = attention_of(file.model, batch, file.architecture.attend, [ids])
        if not weights:
            raise PanocapError("This model has no attention to ground words by. Use one that has.")
        result = Result(path, join(words), None, [], *_attended(photo, words, weights))
        return with_preview(result, photo.preview)

    def _extract_features(
        self, loaded: Iterable[_Loaded]
    ) -> Iterator[tuple[str | None, _Extracted | PanocapError]]:
        loaded, ahead = tee(loaded)
        extracted = self._extractor.stream(p for _, p in ahead if isinstance(p, Image.Image))
        for path, picture in loaded:
            if isinstance(picture, PanocapError):
                yield path, picture
            else:
                preview = preview_of(picture) if path is None else b""
                yield path, _Extracted(picture.info["size"], *next(extracted), preview)

    def _describe(
        self,
        photos: list[tuple[str | None, _Extracted]],
        decoding: Decoding,
        best: int,
        attention: bool,
        sentence: bool,
    ) -> Iterator[Result]:
        file = self._file
        batch = collate([photo.features for _, photo in photos], self._hardware.device)
        with self._hardware.autocast():
            ranked = beam_search(file.model, batch, decoding)
            captions = [hypotheses[0].tokens for hypotheses in ranked]
            weights = attention_of(file.model, batch, file.architecture.attend, captions)
        for row, (path, photo) in enumerate(photos):
            if not ranked[row][0].words:
                yield Result(path, error="the model wrote an empty caption")
                continue
            write = _as_sentence if sentence else join
            candidates = [
                Candidate(write(h.words), h.log_probability, h.score, h.finished)
                for h in ranked[row][:best]
                if h.words
            ]
            regions, words, phrases = _attended(photo, ranked[row][0].words, weights[row])
            caption = candidates[0].caption
            result = Result(path, caption, None, candidates, regions, words * attention, phrases)
            yield with_preview(result, photo.preview)


def _attended(
    photo: _Extracted, words: list[str], weights: dict[str, np.ndarray]
) -> tuple[list[Segment], list[Word], list[Phrase]]:
    segments = [as_segment(r, photo.size) for view in weights for r in photo.regions[KIND_OF[view]]]
    table = np.concatenate([np.zeros((len(words), 0)), *weights.values()], 1).round(4).tolist()
    weighted = [Word(*pair) for pair in zip(words, table, strict=True)]
    return segments, weighted, phrases_of(words, weights)


def _as_sentence(words: list[str]) -> str:
    text = join(words)
    stop = "\u3002" if unicodedata.east_asian_width(text[-1]) == "W" else "."
    return text[0].title() + text[1:] + stop


def _model_paths(given: ModelPath | Sequence[ModelPath] | None) -> list[Path]:
    given = STARTER if given is None else given
    if not (paths := [given] if isinstance(given, str | os.PathLike) else list(given)):
        raise PanocapError("The list of model files is empty. Name at least one.")
    for path in paths:
        if not Path(path).is_file():
            raise PanocapError(f"There is no model file {path}. Check the path.")
    return list(map(Path, paths))


def _check_trust(recipes: Iterable[BaseModel], path: object) -> None:
    known = {name for settings in defaults().segmenters.values() for _, name in settings}
    for name in (value for recipe in recipes for _, value in recipe if isinstance(value, str)):
        if is_plugin(name) and not name.startswith("base64:"):
            raise untrusted(path, f"would import the code {name}")
        if name not in known and would_fetch_url(name):
            raise untrusted(path, f"would download {public_url(name)}")


def _check_networks(file: ModelFile, recipes: Mapping[str, BaseModel], path: object) -> None:
    """With other pretrained weights than in training, a model writes nonsense and no error."""
    for part, recipe in recipes.items():
        recorded = file.networks.get(part, {})
        for role, name in network_names(recipe.model_dump()).items():
            if role in recorded and values_digest(weights := locate(name)) != recorded[role]:
                raise PanocapError(
                    f"{weights} is damaged or was replaced: it is not the {public_url(name)} that "
                    f"{path} was trained with. {cure_for(weights)}"
                )


def _segmenter(file: ModelFile, kind: str, names: str | None, path: object) -> SegmenterSettings:
    if names is None:
        recipe = {k: v for k, v in file.recipe["segmenters"][kind].items() if k != "min_area"}
        if recipe["kind"] == "annotations":
            raise PanocapError(
                f"{path} was trained on annotated masks, which new photos do not have. "
                "Name a segmenter, such as `--segmenter light`."
            )
        return TypeAdapter(SegmenterSettings).validate_python(recipe)
    name = names.split(",")[0 if kind == "things" else -1].strip()
    usable = ((n, s) for n, s in defaults().segmenters.items() if s.kind != "annotations")
    able = {key: settings for key, settings in usable if kind in finds(settings)}
    if name not in able:
        raise PanocapError(f"{name} is not a segmenter of {kind}. Choose from {', '.join(able)}.")
    return able[name]
