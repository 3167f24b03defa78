"""What the known answers are computed from. An edit here changes the questions.

NumPy's `RandomState` is used throughout, because its numbers are the same in every version.
"""

import json
import zlib
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from PIL import Image

FIRST_RELEASE = json.loads(
    (Path(__file__).parents[1] / "stored/version1/portrait.json").read_text()
)
PORTRAIT = files("matplotlib").joinpath("mpl-data/sample_data/grace_hopper.jpg").read_bytes()


def picture(width, height, seed=0):
    coarse = np.random.RandomState(seed).randint(0, 256, (4, 6, 3)).astype(np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def seeded(network):
    """Give a network weights that follow from their names, whatever its library starts with."""
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, tensor.shape)
            if tensor.ndim > 1:
                values *= np.sqrt(3 / np.prod(tensor.shape[1:]))
            else:
                values = 0.1 * values + name.endswith(("weight", "running_var", "lambda1"))
            tensor.copy_(torch.tensor(values))
    return network.eval()


def small_transformer(folder, family):
    """A seeded backbone of transformers, saved as on the hub."""
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}
    if family == "ResNet":
        sizes = {"embedding_size": 8, "hidden_sizes": [8, 8, 8, 16], "depths": [1] * 4}
    config = getattr(transformers, f"{family}Config")(**sizes)
    seeded(getattr(transformers, f"{family}Model")(config)).save_pretrained(folder)
    statistics = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.3, 0.25, 0.2]}
    (folder / "preprocessor_config.json").write_text(json.dumps(statistics))
    return str(folder)


def captioned_photos(opening="a", animals=("dog", "cat", "bird"), on="on"):
    """24 training, 6 validation and 4 test photos, whose vectors tell what their captions say.

    Some photos have no things or no stuff, some captions are cut, and some words are rare.
    """
    random = np.random.RandomState(0)

    def vectors(count, channel, stuff=False):
        rows = random.normal(size=(count, 16))
        rows[:1, channel] += 4
        # The last attributes of a region: its area, its score, and whether it is stuff or a part.
        rows[:, -4:-2] = 16 * random.uniform(size=(count, 2)) ** 4
        rows[:, -2], rows[:, -1] = 16 * stuff, 16 * (np.arange(count) == 1) * (not stuff)
        return rows.astype(np.float16)

    records = []
    for id, split in enumerate(["train"] * 24 + ["val"] * 6 + ["test"] * 4):
        animal, place = animals[id % 3], ("grass", "sand")[id % 2]
        things, stuff = (id + 1) % 4, 0 if id % 5 == 2 else 1 + id % 2
        captions = [
            f"{opening} {animal} {on} the {place}",
            f"{opening} {animal} runs" + f" rare{id}" * (id % 6 == 0),
            f"the {place} with a small {animal} that sits on it",
        ][: 2 + (id % 4 > 0)]
        phrases = [
            [1, {"things": list(range(min(things, 2))), "stuff": []}],
            [4, {"things": [], "stuff": list(range(min(stuff, 1)))}],
        ]
        views = {
            "global": vectors(1, [id % 3, 3 + id % 2]),
            "things": vectors(things, id % 3),
            "stuff": vectors(stuff, 3 + id % 2, stuff=True),
            "grid": vectors(4, [id % 3, 3 + id % 2]),
        }
        record = {"split": split, "captions": captions, "vectors": views}
        records.append(record | {"phrases": {captions[0]: phrases}})
    return records
