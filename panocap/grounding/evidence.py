"""What three frozen networks see in a photo, and their embeddings of phrases.

OWL-ViT proposes boxes for any words. DETR is surer of COCO's classes. SigLIP knows scenes, and the
many things that neither detector was taught.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert

from panocap.config.schema import GrounderNetworks
from panocap.features.attributes import colours
from panocap.io.weights import locate
from panocap.networks.hardware import Hardware
from panocap.networks.pretrained import (
    Batched,
    as_input,
    fold_batch_norms,
    from_transformers,
    frozen,
    resized,
    scale_for,
)
from panocap.networks.vlm import speed_up

_OWL_PIXELS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_SIGLIP_PIXELS = (0.5,) * 3, (0.5,) * 3
_DETR_SIDE, _COLOUR_CELLS = 448, 16
_TEXTS = 32  # In a batch.


@dataclass(frozen=True)
class Evidence:
    """A photo as the networks saw it. Boxes are x0, y0, x1, y1, as shares of its sides."""

    boxes: Tensor  # [boxes, 4], OWL-ViT's.
    keys: Tensor  # [boxes, D]: a box's logit for a phrase is `key @ query + bias`.
    bias: Tensor  # [boxes]
    detections: Tensor  # [detections, 4], DETR's.
    classes: Tensor  # [detections, classes]: probabilities.
    overview: Tensor  # [D]: SigLIP's unit vector of the whole photo.
    patches: Tensor  # [D, side, side]: SigLIP's last layer.
    colours: Tensor  # [64, 16, 16]: histograms.

    def map(self, change: Callable[[Tensor], Tensor]) -> "Evidence":
        return Evidence(*map(change, vars(self).values()))


def load_tokenizer(name: str, auto_class: str = "AutoTokenizer") -> Any:
    import transformers  # Seconds to import.

    folder = locate(name, text=True)
    return getattr(transformers, auto_class).from_pretrained(folder, trust_remote_code=False)


class Networks:
    def __init__(self, names: GrounderNetworks, hardware: Hardware) -> None:
        self.hardware = hardware
        self.owl = from_transformers("OwlViTForObjectDetection", locate(names.proposer, text=True))
        speed_up(self.owl.owlvit, hardware)  # Its heads stay in fp32, or boxes would be coarse.
        self.owl.to(hardware.device)
        self.siglip = from_transformers("SiglipModel", locate(names.matcher, text=True))
        for part in self.siglip.text_model, self.siglip.vision_model.encoder:
            speed_up(part, hardware)
        self.siglip.to(hardware.device)
        detr = from_transformers("AutoModelForObjectDetection", locate(names.detector))
        self.detr = frozen(fold_batch_norms(detr), hardware)
        self.class_names = [detr.config.id2label[n] for n in range(detr.config.num_labels)]
        self.owl_tokenizer = load_tokenizer(names.proposer)
        # Its own class would need SentencePiece, only to read the same table from another file.
        self.siglip_tokenizer = load_tokenizer(names.matcher, "PreTrainedTokenizerFast")

    def see(self, pictures: Iterable[Image.Image]) -> Iterator[Evidence]:
        side = self.owl.config.vision_config.image_size
        return Batched(self._see, self.hardware, lambda _: (side, side))(pictures)

    @torch.no_grad()
    def _see(self, pictures: list[Image.Image]) -> Iterator[Evidence]:
        def pixels(network: Any, statistics: tuple[Sequence[float], ...]) -> Tensor:
            size = (network.config.vision_config.image_size,) * 2
            squares = [picture.resize(size, Image.Resampling.BICUBIC) for picture in pictures]
            return as_input(squares, self.hardware.device, *statistics)

        with self.hardware.autocast():
            maps = self.owl.image_embedder(pixels(self.owl, _OWL_PIXELS))[0].float()
            seen = self.siglip.vision_model(pixels(self.siglip, _SIGLIP_PIXELS))
        tokens, head = maps.flatten(1, 2), self.owl.class_head
        scale = head.elu(head.logit_scale(tokens)) + 1
        boxes = _corners(self.owl.box_predictor(tokens, maps))
        keys = functional.normalize(head.dense0(tokens), dim=2) * scale
        bias = (head.logit_shift(tokens) * scale)[..., 0]
        overviews = functional.normalize(seen.pooler_output.float(), dim=1)
        patches = seen.last_hidden_state.float().mT
        patches = patches.unflatten(2, (round(patches.shape[2] ** 0.5), -1))
        small = (resized(picture, scale_for(picture, _DETR_SIDE), 32) for picture in pictures)
        for n, detected in enumerate(Batched(self._detect, self.hardware)(small)):
            histograms = colours(pictures[n], _COLOUR_CELLS, _COLOUR_CELLS).to(boxes.device)
            parts = boxes[n], keys[n], bias[n], *detected, overviews[n], patches[n], histograms
            # Stored evidence is in float16, and must give the same verdicts as fresh evidence.
            yield Evidence(*parts).map(Tensor.half)

    def _detect(self, pictures: list[Image.Image]) -> Iterator[tuple[Tensor, Tensor]]:
        with self.hardware.autocast():
            output = self.detr(as_input(pictures, self.hardware.device))
        classes = output.logits.float().softmax(2)[..., :-1]  # The last class is "no object".
        return zip(_corners(output.pred_boxes.float()), classes, strict=True)

    @torch.no_grad()
    def pooled(self, patches: Tensor) -> Tensor:
        """SigLIP's unit vectors for [n, D] means of patches: its head, without the attention."""
        head = self.siglip.vision_model.head
        weight, bias = head.attention.in_proj_weight, head.attention.in_proj_bias
        values = functional.linear(patches, weight.chunk(3)[2], bias.chunk(3)[2])
        vectors = head.attention.out_proj(values)
        return functional.normalize(vectors + head.mlp(head.layernorm(vectors)), dim=1)

    def owl_queries(self, texts: Sequence[str]) -> Tensor:
        return self._embedded(texts, self._owl_text)

    def siglip_queries(self, texts: Sequence[str]) -> Tensor:
        return self._embedded(texts, self._siglip_text)

    @torch.no_grad()
    def _embedded(self, texts: Sequence[str], embed: Callable[[list[str]], Tensor]) -> Tensor:
        """[texts, D] unit vectors. Texts of like lengths share a batch."""
        order = torch.tensor(list(map(len, texts))).argsort(stable=True)
        with self.hardware.autocast():
            vectors = [embed([texts[n] for n in batch]) for batch in order.split(_TEXTS)]
        return functional.normalize(torch.cat(vectors).float(), dim=1)[order.argsort()]

    def _owl_text(self, texts: list[str]) -> Tensor:
        most = self.owl.config.text_config.max_position_embeddings
        batch = self.owl_tokenizer(
            texts, padding=True, truncation=True, max_length=most, return_tensors="pt"
        )
        output = self.owl.owlvit.text_model(**batch.to(self.hardware.device))
        return self.owl.owlvit.text_projection(output.pooler_output)

    def _siglip_text(self, texts: list[str]) -> Tensor:
        """SigLIP attends to its padding, and with less of it gives quite other embeddings."""
        model = self.siglip.text_model
        length = model.config.max_position_embeddings
        batch = self.siglip_tokenizer(
            texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        return model(batch["input_ids"].to(self.hardware.device)).pooler_output


def _corners(boxes: Tensor) -> Tensor:
    return box_convert(boxes, "cxcywh", "xyxy").clamp(0, 1)
