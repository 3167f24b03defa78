"""From a phrase's box to its mask: the object in the box, or the background that fills it."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from panocap.config.schema import GrounderNetworks
from panocap.grounding.evidence import Evidence, Networks
from panocap.regions.light_heads import OTHER, Encoder, read_heads
from panocap.regions.region import Region
from panocap.regions.segmenters.light import paste

_SIDE, _STUFF_SIDE = 336, 160  # At which the encoder sees, and of the map of stuff.
_LEAST_STUFF = 0.15  # Of a box.


class Masker:
    """The encoder and the two heads of the `light` segmenter."""

    def __init__(self, names: GrounderNetworks, networks: Networks) -> None:
        self.networks = networks
        self.encoder = Encoder(names.encoder, _SIDE, networks.hardware)
        self.heads = read_heads(names.heads).to(networks.hardware.device)

    @torch.no_grad()
    def __call__(
        self,
        picture: Image.Image,
        seen: Evidence,
        boxes: Tensor,
        labels: list[str],
        queries: list[Tensor | None],
    ) -> list[Region]:
        """A box with a query, which is SigLIP's of its phrase, may turn out to be stuff."""
        if not labels:
            return []
        features = self.encoder(picture)
        categories = self.heads.categories(labels).to(features.device)
        logits = self.heads.mask.in_photo(picture, features, boxes, categories).cpu()
        stuff = Image.fromarray(self.heads.stuff(features, *[_STUFF_SIDE] * 2).byte().cpu().numpy())
        classes = np.array(stuff.resize(picture.size, Image.Resampling.NEAREST))
        corners = (boxes.cpu() * torch.tensor(picture.size * 2)).tolist()
        regions = []
        for label, query, of_box, box in zip(labels, queries, logits, corners, strict=True):
            whole = paste(torch.ones(1, 1), box, picture) > 0
            masks = [paste(of_box, box, picture) > 0 if (of_box > 0).any() else whole]
            if query is not None:
                shares = np.bincount(classes[whole])[:OTHER] / whole.sum()
                masks += [whole & (classes == id) for id in np.flatnonzero(shares > _LEAST_STUFF)]
            best = self._likest(masks, seen, query) if query is not None and masks[1:] else 0
            regions.append(
                Region.from_pixels(label, "stuff" if best else "things", masks[best], 1, box)
            )
        return regions

    def _likest(self, masks: list[np.ndarray], seen: Evidence, query: Tensor) -> int:
        """The mask under which SigLIP's patches are most like the phrase."""
        planes = torch.from_numpy(np.stack(masks)).to(seen.patches)
        weights = functional.adaptive_avg_pool2d(planes, seen.patches.shape[1]).flatten(1)
        means = functional.normalize(weights, p=1) @ seen.patches.flatten(1).T
        return int((self.networks.pooled(means) @ query).argmax())
