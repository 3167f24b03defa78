"""Things and stuff from one COCO panoptic network of transformers, such as Mask2Former or EoMT."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from panocap.config.schema import Transformers as Settings
from panocap.io.weights import locate
from panocap.networks.batches import Batched
from panocap.networks.hardware import Hardware
from panocap.networks.pretrained import from_transformers
from panocap.regions.region import Region
from panocap.regions.segmenters import Segmenter
from panocap.regions.stuff import PANOPTIC_STUFF
from panocap.runtime.errors import PanocapError

_THINGS = 80  # Then come the 53 stuff classes.
_Input = tuple[Tensor, tuple[int, int]]  # [3, H, W], and the height and width of its masks.


class Transformers(Segmenter):
    def __init__(self, settings: Settings, hardware: Hardware) -> None:
        from transformers import AutoImageProcessor

        self.settings, self.hardware = settings, hardware
        folder = locate(settings.weights)
        model = from_transformers("AutoModelForUniversalSegmentation", folder)
        self.model = model.eval().to(hardware.device)
        labels = model.config.id2label
        if len(labels) != _THINGS + len(PANOPTIC_STUFF):
            raise PanocapError(
                f"{settings.weights} has {len(labels)} classes, not COCO panoptic's 133. "
                "Name a model that was trained on COCO panoptic."
            )
        self.names = [labels[id] for id in range(_THINGS)] + PANOPTIC_STUFF
        self.thing_names = self.names[:_THINGS]
        self.processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        size = self.processor.size
        if model.config.model_type == "mask2former" and size.get("height") == 384:
            # The published processors squash photos to a square. Its authors evaluated at this.
            self.processor.size = type(size)(shortest_edge=800, longest_edge=1333)
        self.batched: Batched[_Input, list[Region]] = Batched(
            self._segment, hardware, lambda photo: photo[0].shape[1:]
        )

    def stream(self, pictures: Iterable[Image.Image]) -> Iterator[list[Region]]:
        return self.batched(map(self._input, pictures))

    def _input(self, picture: Image.Image) -> _Input:
        # Processors round a sliver's short side to nothing. A mask may have a size of its own.
        side = max(32, max(picture.size) // 8)
        picture = picture.resize((max(side, picture.width), max(side, picture.height)))
        [pixels] = self.processor(picture, return_tensors="pt")["pixel_values"]
        return pixels, (picture.height, picture.width)

    @torch.inference_mode()
    def _segment(self, photos: list[_Input]) -> list[list[Region]]:
        pixels, sizes = zip(*photos, strict=True)
        with self.hardware.autocast():
            output = self.model(pixel_values=torch.stack(pixels).to(self.hardware.device))
        output.class_queries_logits = output.class_queries_logits.float()
        output.masks_queries_logits = output.masks_queries_logits.float()
        # Stuff is not fused here: merge_stuff does that, and Mask2Former's fusing reuses ids.
        results = self.processor.post_process_panoptic_segmentation(
            output, threshold=self.settings.min_score, target_sizes=list(sizes)
        )
        return [self._regions(result) for result in results]

    def _regions(self, result: dict[str, Any]) -> list[Region]:
        ids = result["segmentation"].cpu().numpy()
        things: list[Region] = []
        stuff: list[Region] = []
        for segment in sorted(result["segments_info"], key=lambda segment: -segment["score"]):
            label = segment["label_id"]
            kind, found = ("things", things) if label < _THINGS else ("stuff", stuff)
            found.append(
                Region.from_pixels(self.names[label], kind, ids == segment["id"], segment["score"])
            )
        return things[: self.settings.max_things] + stuff


load = Transformers
