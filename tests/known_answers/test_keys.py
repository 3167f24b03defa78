"""Users' regions, stores and models lie under these keys. A key that changes loses them."""

import pytest

from tests.known_answers import adapter
from tests.known_answers.answers import ANSWERS, check, known
from tests.known_answers.inputs import FIRST_RELEASE, PORTRAIT, captioned_photos

PLUGIN = '''
"""A plug-in's key follows its code, so this text must stay as it is."""
from panocap import extend
from keyed_sizes import WIDTH

class Decoder(extend.Model):
    def step(self, state, word):
        print("reading", word)
        return self.embed_word(word)[:, :WIDTH], state
'''
DECODER = "keyed_lab:Decoder"
# An EXIF segment whose one entry says that the photo is to be turned.
TURNED = bytes.fromhex(
    "ffe10022 457869660000 4d4d002a00000008 0001 011200030000000100060000 00000000"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    (folder / "keyed_lab.py").write_text(PLUGIN)
    (folder / "keyed_sizes.py").write_text("WIDTH = 8\n")
    (folder / "plain.jpg").write_bytes(PORTRAIT)
    (folder / "turned.jpg").write_bytes(PORTRAIT[:2] + TURNED + PORTRAIT[2:])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        yield folder


def test_photos(folder):
    result = {
        f"{name}, upright {upright}": adapter.photo_keys(
            adapter.listed_photo(folder / f"{name}.jpg", "7", upright)
        )
        for name in ("plain", "turned")
        for upright in (True, False)
    }
    assert len({keys[0] for keys in result.values()}) == 3
    check("keys/photos", result)


def test_pooled_vectors(folder):
    photo, result = adapter.listed_photo(folder / "plain.jpg", "7", True), {}
    for kind in ("things", "stuff", "grid"):
        regions = [region for region in FIRST_RELEASE["regions"] if region["kind"] == kind]
        for name in ("default", "described"):
            recipe = adapter.default("features", name)
            result[f"{name} {kind}"] = adapter.pooled_keys(photo, kind, regions, recipe)
    check("keys/pooled", result)


def test_regions(folder):
    names = "mask_rcnn deeplab panoptic_fpn mask2former eomt light light_parts annotations"
    settings = {name: adapter.default("segmenters", name) for name in names.split()}
    settings |= {f"starter's {kind}": own for kind, own in adapter.starter()[3].items()}
    settings["plug-in"] = {"kind": DECODER}
    result = {name: adapter.regions_key(own) for name, own in settings.items()}
    answer = known("keys/regions", result)
    assert [name for name in answer if result[name] != answer[name]] == ["mask2former"]  # A fix.


def test_features(folder):
    recipes = {name: adapter.default("features", name) for name in ("default", "described")}
    assert recipes["described"].pop("quick_gelu"), "new recipes run CLIP as it was trained"
    recipes["starter's"] = adapter.starter()[2]
    recipes["tiny"] = recipes["default"] | {"backbone": "tiny"}
    recipes["plug-in"] = recipes["default"] | {"backbone": DECODER}
    check("keys/features", {name: adapter.features_key(own) for name, own in recipes.items()})


def test_fitted_heads(folder):
    key = adapter.heads_key("facebook/dinov2-small", 448, [folder / "plain.jpg"])
    check("keys/heads", {"default": key})


def test_training(folder):
    data = adapter.write_data(folder, captioned_photos(), min_count=2)
    xe, scst = adapter.default("xe"), adapter.default("scst")
    panoptic, grounded = map(adapter.default_architecture, ("panoptic", "grounded"))
    starter, architecture, *_ = adapter.starter()
    stored = ANSWERS / "models/updown.safetensors"
    result = {
        "xe from nothing": adapter.xe_key(panoptic, xe, data),
        "xe from a model": adapter.xe_key(panoptic, xe, data, stored),
        "xe from the starter": adapter.xe_key(architecture, xe, data, starter),
        "xe of a plug-in": adapter.xe_key(panoptic | {"model": DECODER}, xe, data),
        "xe with matches": adapter.xe_key(grounded, xe | {"boxes": True}, data, with_boxes=True),
        "scst from a model": adapter.scst_key("updown", scst, data, stored),
        "scst from the starter": adapter.scst_key(architecture["model"], scst, data, starter),
        "scst of a plug-in": adapter.scst_key(DECODER, scst, data, stored),
    }
    check("keys/training", result)


def test_code(folder):
    decoders = "updown grounded transformer soft_attention hard_attention show_tell"
    result = {
        f"{objective} {decoder}": adapter.training_code(objective, decoder)
        for objective in ("xe", "scst")
        for decoder in (*decoders.split(), DECODER)
    }
    check("keys/code", result | adapter.plugin_codes(DECODER))


def test_a_part_is_certified_by_all_of_its_own_answers_and_by_no_other(certify):
    tests = {"xe grounded": {"loss", "pointer"}, "xe updown": {"loss"}}
    assert list(certify(tests, {"loss", "something else"})) == ["xe updown"]
    assert list(certify(tests, {"loss", "pointer"})) == ["xe updown", "xe grounded"]
