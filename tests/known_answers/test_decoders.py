"""Each decoder trains and captions as the released code did.

All settings are written out, since a new default changes a run's key and not what the code does.
Whatever starts from a model starts from a stored one, so that one objective cannot fail the other.
"""

import pytest

from tests.known_answers import adapter
from tests.known_answers.answers import (
    ANSWERS,
    assert_close,
    assert_same_weights,
    check,
    is_to_record,
    known,
    sample,
)
from tests.known_answers.inputs import captioned_photos

SIZES = {"embedding": 8, "hidden": 8, "attention": 4, "dropout": 0.1}
PAPER = {"coverage": 0.33, "expected_share": 0.5, "reinforce": 0.1, "baseline_decay": 0.9}
ON_A_GRID = {"attend": [["grid"]], "show_attend_tell": PAPER | {"entropy": 0.02}}
DECODERS = {
    "updown": {"attend": [["things"], ["stuff"]]},
    "grounded": {"attend": [["things", "stuff"], ["grid"]], "settings": {"pointer": 4}},
    "transformer": {
        "attend": [["things", "stuff"], ["grid"]],
        "settings": {"layers": 2, "heads": 2, "expansion": 2, "encoder_layers": 1},
    },
    "soft_attention": ON_A_GRID,
    "hard_attention": ON_A_GRID,
    "show_tell": {"attend": []},
    "plug-in": {
        "model": "tests.known_answers.gated:Gated",
        "attend": [["things", "stuff"]],
        "settings": {"gate_bias": 1},
    },
}
SCHEDULE = {
    **{"precision": None, "epochs": 3, "keep_best": "cider", "patience": None, "batch_images": 7},
    **{"max_words": 8, "learning_rate": 0.02, "rate_decay": 0.8, "decay_every": 2},
    **{"weight_decay": 0.05, "decoupled_decay": True, "clip": 0.1, "ema": 0},
}
XE = SCHEDULE | {
    **{"captions_per_image": 5, "bucket_by_length": False, "label_smoothing": 0},
    **{"sampling_step": 0, "sampling_every": 1, "sampling_max": 0, "start_from": None},
}
# With sampling from the second epoch on, the Transformer reads captions whole and word by word.
XE_OPTIONS = {
    **{"sampling_step": 0.2, "sampling_max": 0.3, "label_smoothing": 0.1, "ema": 0.5},
    **{"bucket_by_length": True, "captions_per_image": 2, "batch_images": 12},
    **{"decoupled_decay": False, "weight_decay": 0.001, "keep_best": "last"},
}
SCST = SCHEDULE | {"epochs": 2, "batch_images": 12, "learning_rate": 0.005, "samples": 3}
BASELINES = {
    "greedy": {"temperature": 1, "dropout": True},
    "others": {"temperature": 0.7, "dropout": False, "ema": 0.5, "keep_best": "bleu4"},
}
DECODING = {"max_words": 8, "length_penalty": 0, "suppress_unknown": True, "location": "likeliest"}
SEARCHES = {
    "beam": DECODING | {"beam": 3},
    "short": DECODING | {"beam": 1, "max_words": 3, "location": "sample"},
    "penalised": DECODING
    | {"beam": 4, "length_penalty": 1.5, "suppress_unknown": False}
    | {"location": "expected", "support": 2},
}


def each_decoder(*objectives):
    def marked(name):
        parts = (f"{objective} {name}" for objective in objectives)
        return pytest.param(name, marks=pytest.mark.certifies(*parts))

    return pytest.mark.parametrize("decoder", list(map(marked, DECODERS)))


def architecture(decoder, shared_attention=False, standardise=True):
    sizes = SIZES | {"shared_attention": shared_attention, "standardise": standardise}
    return {"model": decoder, "decoder": sizes} | DECODERS[decoder]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return adapter.write_data(tmp_path_factory.mktemp("data"), captioned_photos(), min_count=2)


def trained(decoder, data, folder):
    """A stored model, which the released code trained."""
    if is_to_record(path := ANSWERS / f"models/{decoder}.safetensors"):
        schedule, model = XE | {"epochs": 15, "rate_decay": 1}, folder / "recorded.safetensors"
        adapter.train_xe(architecture(decoder), schedule, data, model, None, decoder == "grounded")
        adapter.halve(model, path)
    return path


def check_training(name, model):
    words, epoch, tensors = adapter.read_model(model)
    weights = {name: sample(tensor, 6) for name, tensor in tensors.items()}
    # A fine-tune's new words are a few rows of these two, so they are compared in full.
    weights |= {"output.bias": sample(tensors["output.bias"], 100)}
    weights |= {"output.weight": tensors["output.weight"].sum(1).tolist()}
    result = {"history": adapter.history_of(model), "words": " ".join(words), "epoch": epoch}
    answer = known(name, result | {"weights": weights})
    known_weights = answer.pop("weights")
    assert_close(result, answer, name, rel=1e-4, abs=1e-5)
    assert_same_weights(weights, known_weights)


@each_decoder("xe")
def test_cross_entropy(decoder, data, tmp_path):
    adapter.train_xe(architecture(decoder), XE, data, tmp_path / "model")
    check_training(f"xe/{decoder}", tmp_path / "model")


@each_decoder("xe")
def test_cross_entropy_with_every_option(decoder, data, tmp_path):
    other = architecture(decoder, shared_attention=True, standardise=False)
    adapter.train_xe(other, XE | XE_OPTIONS, data, tmp_path / "model", None, decoder == "grounded")
    check_training(f"xe/{decoder}-options", tmp_path / "model")


@each_decoder("xe")
def test_fine_tuning_with_new_words(decoder, data, tmp_path):
    """The word "our" takes the place of "a", so it gets the lean that a new noun does not."""
    photos = captioned_photos("our", ("pooch", "cat", "bird"), "upon")
    ours, start = adapter.write_data(tmp_path, photos, 2), trained(decoder, data, tmp_path)
    schedule = XE | {"epochs": 3, "batch_images": 2, "keep_best": "last", "learning_rate": 0.01}
    adapter.train_xe(architecture(decoder), schedule, ours, tmp_path / "model", start)
    words, epoch, _ = adapter.read_model(tmp_path / "model")
    assert {"our", "pooch", "dog"} <= set(words) and epoch == 3
    check_training(f"xe/{decoder}-fine-tuned", tmp_path / "model")


@each_decoder("scst")
@pytest.mark.parametrize("baseline", BASELINES)
def test_self_critical_training(decoder, baseline, data, tmp_path):
    schedule = SCST | BASELINES[baseline] | {"baseline": baseline}
    start = trained(decoder, data, tmp_path)
    adapter.train_scst(architecture(decoder)["model"], schedule, data, tmp_path / "model", start)
    check_training(f"scst/{decoder}-{baseline}", tmp_path / "model")


def check_captions(name, trusted, model, data, folder):
    result = {
        search: adapter.caption(trusted, settings, data, model, folder)[1]
        for search, settings in SEARCHES.items()
    }
    check(f"captions/{name}", result, abs=1.5e-3)  # The weights are stored with three decimals.


@each_decoder("xe", "scst")
def test_beam_search(decoder, data, tmp_path):
    model = trained(decoder, data, tmp_path)
    check_captions(decoder, architecture(decoder)["model"], model, data, tmp_path)


@pytest.mark.certifies("xe grounded", "scst grounded")
def test_the_pointer(data, tmp_path):
    model, ids = trained("grounded", data, tmp_path), ["29", "30", "32", "33"]
    pointed, support = adapter.point_and_support(model, data, ids, "a dog on the grass")
    check("captions/pointer", {"point": pointed, "support": support}, rel=1e-4, abs=1e-5)


@pytest.mark.certifies("ensemble")
@pytest.mark.parametrize("members", ["updown transformer hard_attention", "grounded show_tell"])
def test_an_ensemble(members, data, tmp_path):
    """Without a pointer its attention is the members' mean. With one, it is the pointer's."""
    paths = [trained(decoder, data, tmp_path) for decoder in members.split()]
    adapter.combine(paths, model := tmp_path / "ensemble.safetensors")
    check_captions(f"ensemble-{members.split()[0]}", "ensemble", model, data, tmp_path)
