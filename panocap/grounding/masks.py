"""From a phrase's box to its mask: the object in the box, or the background that fills it."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from panocap.config.schema import GrounderNetworks
from panocap.grounding.claims import Claim
from panocap.grounding.evidence import Networks
from panocap.regions.light_heads import OTHER, Encoder, read_heads
from panocap.regions.region import Region
from panocap.regions.segmenters.light import paste
from panocap.regions.stuff import PARENT_OF, PARENTS

_SIDE, _STUFF_SIDE = 336, 160  # At which the encoder sees, and of the map of stuff.
_LEAST_STUFF = 0.15  # Of a box.


class Masker:
    """The encoder and the two heads of the `light` segmenter."""

    def __init__(self, names: GrounderNetworks, networks: Networks) -> None:
        self.encoder = Encoder(names.encoder, _SIDE, networks.hardware)
        self.heads = read_heads(names.heads).to(networks.hardware.device)
        # Each name's parent among the classes of stuff. Things have `OTHER`.
        parents = {n.partition("-")[0]: PARENTS.index(parent) for n, parent in PARENT_OF.items()}
        parents |= dict.fromkeys(networks.class_names, OTHER)
        self.names = networks.owl_queries([Claim(name).prompt for name in parents])
        self.parents = np.array(list(parents.values()))

    @torch.no_grad()
    def __call__(
        self, picture: Image.Image, boxes: Tensor, labels: list[str], queries: list[Tensor | None]
    ) -> list[Region]:
        """A box with a query, which is OWL-ViT's of its phrase, may turn out to be stuff."""
        features = self.encoder(picture)
        categories = self.heads.categories(labels).to(features.device)
        logits = self.heads.mask.in_photo(picture, features, boxes, categories).cpu()
        stuff = Image.fromarray(self.heads.stuff(features, *[_STUFF_SIDE] * 2).byte().cpu().numpy())
        classes = np.array(stuff.resize(picture.size, Image.Resampling.NEAREST))
        corners = (boxes.cpu() * torch.tensor(picture.size * 2)).tolist()
        regions = []
        for label, query, of_box, box in zip(labels, queries, logits, corners, strict=True):
            whole = paste(torch.ones(1, 1), box, picture) > 0
            parent = OTHER if query is None else self._parent(query, classes[whole])
            mask = (
                paste(of_box, box, picture) > 0 if parent == OTHER else whole & (classes == parent)
            )
            kind = "things" if parent == OTHER else "stuff"
            regions.append(Region.from_pixels(label, kind, mask if mask.any() else whole, 1, box))
        return regions

    def _parent(self, query: Tensor, in_box: np.ndarray) -> int:
        """That of the name most like the phrase, among things and the stuff that is in the box."""
        is_there = np.bincount(in_box, minlength=OTHER + 1) > _LEAST_STUFF * len(in_box)
        is_there[OTHER] = True
        likeness = (self.names @ query).cpu().numpy()
        return int(self.parents[np.where(is_there[self.parents], likeness, -1).argmax()])
