"""A model file at work on new photos, with the networks that made its training features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel, TypeAdapter, ValidationError

from panocap.api.result import Segment, as_segment
from panocap.config.conflicts import finds
from panocap.config.loading import defaults
from panocap.config.plugins import is_plugin
from panocap.config.schema import Decoding, Recipe
from panocap.config.schema import Segmenter as SegmenterSettings
from panocap.config.starting import STARTER, STARTER_DECODING
from panocap.features import KIND_OF
from panocap.features.batch import Batch, collate
from panocap.features.live import Extractor, Regions
from panocap.features.weights import network_names
from panocap.io.download import public_url
from panocap.io.identity import cure_for, values_digest
from panocap.io.weights import locate, would_fetch_url
from panocap.models.beam import Hypothesis, attention_of, beam_search
from panocap.models.ensemble import combine
from panocap.models.file import ModelFile, members_of, untrusted, views_of
from panocap.networks.hardware import Hardware
from panocap.runtime.errors import PanocapError


@dataclass(frozen=True)
class Pointed:
    regions: list[Segment]
    weights: dict[str, np.ndarray]  # [words, regions] for each view.


class TrainedModel:
    def __init__(
        self, paths: Sequence[Path], segmenter: str | None, trust: bool, hardware: Hardware
    ) -> None:
        path = paths[0]
        file = combine(paths, trust) if paths[1:] else ModelFile.read(path, trust)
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

        self.file, self.hardware = file, hardware
        self.base = recipe.backbone if recipe.visual_tokens else None
        guard = STARTER_DECODING if path == STARTER else {}
        self.decoding = file.search_settings().model_copy(update=guard)
        min_area = file.recipe["segmenters"].get("stuff", {}).get("min_area", 0)
        grid = "grid" in views_of(file.architecture)
        self.extractor = Extractor(recipe, segmenters, min_area, grid, hardware)
        file.model.for_captioning(hardware)
        decoders = [member.model for member in members_of(file.architecture)]
        # Large segmenters use all cores well, and a plug-in may not be thread-safe.
        self.shares_cores = (
            hardware.device.type == "cpu"
            and all(settings.kind == "light" for settings in segmenters.values())
            and not any(map(is_plugin, [recipe.backbone, recipe.overview or "", *decoders]))
        )

    def write(
        self, pictures: list[Image.Image], opening: str, decoding: Decoding
    ) -> tuple[list[list[Hypothesis]], list[Pointed]]:
        """Each picture's captions, and the regions behind the best of them."""
        regions, batch = self._extract_features(pictures)
        with self.hardware.autocast():
            first = self.file.model.tokenizer.encode(opening) if opening else []
            ranked = beam_search(self.file.model, batch, decoding, first)
        return ranked, self._pointed(pictures, regions, batch, [each[0].tokens for each in ranked])

    def point(self, pictures: list[Image.Image], texts: list[list[str]]) -> list[Pointed]:
        """The regions behind words that the model did not write itself."""
        tokens = [self.file.model.tokenizer.encode(" ".join(words)) for words in texts]
        return self._pointed(pictures, *self._extract_features(pictures), tokens)

    def _extract_features(self, pictures: list[Image.Image]) -> tuple[Sequence[Regions], Batch]:
        regions, features = zip(*self.extractor.stream(pictures), strict=True)
        return regions, collate(features, self.hardware.device)

    def _pointed(
        self,
        pictures: list[Image.Image],
        regions: Sequence[Regions],
        batch: Batch,
        tokens: list[list[int]],
    ) -> list[Pointed]:
        with self.hardware.autocast():
            weights = attention_of(self.file.model, batch, self.file.architecture.attend, tokens)
        pointed = []
        for picture, by_kind, by_view in zip(pictures, regions, weights, strict=True):
            shown = (region for view in by_view for region in by_kind[KIND_OF[view]])
            pointed.append(Pointed([as_segment(r, picture.info["size"]) for r in shown], by_view))
        return pointed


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
