"""Seeded checkpoints for the paper's networks, in the formats of the published ones."""

import pickle
import zlib

import numpy as np
import torch

from tests.support.makers import DEFAULTS


def detectron2_weights(folder, name):
    from detectron2 import model_zoo
    from detectron2.modeling import build_model

    config = model_zoo.get_config(DEFAULTS.segmenters[name].config)
    config.MODEL.DEVICE = "cpu"
    torch.manual_seed(0)
    weights = build_model(config).state_dict()
    for key, tensor in weights.items():
        if key.endswith("conv3.norm.weight"):  # Keeps 33 residual blocks from overflowing.
            tensor.fill_(0.1)
        elif key.endswith("stem.conv1.norm.weight"):
            tensor.fill_(0.05)
        elif key.endswith(("cls_score.weight", "mask_head.predictor.weight")):  # Confident heads.
            tensor.normal_(std=0.3)
    content = {"model": {k: t.numpy() for k, t in weights.items()}, "__author__": "tests"}
    (folder / f"{name}.pkl").write_bytes(pickle.dumps(content, protocol=2))
    return str(folder / f"{name}.pkl")


def deeplab_weights(shapes):
    """The made-up weights for which the published network's logits are known."""
    weights = {}
    for key, shape in shapes.items():
        u = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
        if len(shape) == 4:
            u *= np.sqrt(3 / np.prod(shape[1:]))
        else:
            u = 0.1 * u + key.endswith(("bn.weight", "running_var"))
        weights[key] = torch.tensor(u, dtype=torch.float32)
    return weights
