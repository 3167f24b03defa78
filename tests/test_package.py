"""Rules that hold for the package as a whole."""

import ast
import re
import sys
import tomllib

import pytest
import yaml

from panocap.config.loading import resolve
from panocap.config.schema import Config
from panocap.io.journal import Journal
from panocap.networks.hardware import choose, free_card
from panocap.plan import fingerprint
from panocap.runtime.errors import PanocapError
from tests.support.tree import ROOT, command

LAYERS = [
    {"cli", "commands", "api", "stages"},
    {"report", "training"},
    {"evaluation", "metrics", "models", "features"},
    {"regions"},
    {"data"},
]


def raw(**changes):
    content = yaml.safe_load((ROOT / "config/config.yaml").read_text())
    for path, value in changes.items():
        *parents, key = path.split("__")
        section = content
        for parent in parents:
            section = section[parent]
        section[key] = value
    return content


def test_imports_run_one_way():
    def layer(module):
        return next(
            (i for i, names in enumerate(LAYERS) if module.split(".")[1] in names), len(LAYERS)
        )

    for path in (ROOT / "panocap").rglob("[a-z]*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        assert not re.search(r"^\s*(from|import) snakemake", path.read_text(), re.M)
        for imported in fingerprint._parse(module)[1]:
            assert layer(imported) >= layer(module), f"{module} imports {imported}"
            assert not imported.startswith("panocap.stages")


def test_training_does_not_depend_on_what_comes_after_it():
    xe, scst = (fingerprint.modules([f"panocap.stages.train_{stage}"]) for stage in ("xe", "scst"))
    assert not {"panocap.evaluation", "panocap.models.beam"} & (xe | scst)
    assert "panocap.training.reward" in scst - xe


def test_the_hash_ignores_layout_but_not_meaning():
    def tokens(source):
        return list(fingerprint._tokens(ast.parse(source)))

    assert tokens("f(5e-4, 'a')  # why") == tokens('f(\n  0.0005,\n  "a",\n)')
    assert (
        len(
            {
                str(tokens(source))
                for source in ("f(1)", "f(1.0)", "f('1')", "f(a=1)", "f(None)", "f()")
            }
        )
        == 6
    )


def test_the_environment_has_every_dependency_of_a_stage():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    *conda, pip = yaml.safe_load((ROOT / "envs/panocap.yaml").read_text())["dependencies"]
    assert set(pip["pip"]) <= set(project)
    names = {
        re.split("[<=>]", name)[0].replace("pytorch", "torch").removesuffix("-base")
        for name in conda
    }
    assert {
        re.split("[<=>]", d)[0] for d in set(project) - set(pip["pip"]) if "snakemake" not in d
    } <= names


def test_every_key_is_in_the_reference():
    text = (ROOT / "config/README.md").read_text()
    schema = Config.model_json_schema()
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part["properties"]}
    assert not {key for key in keys if not re.search(rf"[`.]{key}[`.:]", text)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"xe__epoch": 3}, r"xe\.epoch: there is no such key \(did you mean epochs\?\)\nSee"),
        ({"decoding__beam": "wide"}, r"decoding\.beam: .*integer.*'wide'"),
        ({"segmenters__light__nms": 2}, r"segmenters\.light\.nms"),
        ({"methods__panoptic__xe": {"rate": -1}}, r"methods\.panoptic\.xe\.rate"),
        ({"compare": ["panoptik"]}, "compare: 'panoptik' is not one of the methods"),
        ({"regions__stuff": "mask_rcnn"}, "mask_rcnn does not find stuff"),
        ({"name": "../x"}, "name: "),
        ({"seeds": [1, 1]}, "seeds: each may stand only once"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(PanocapError, match=message):
        resolve(raw(**changes))


def test_command_line_strings_become_values_and_methods_override():
    config = resolve(
        raw(xe__rate="5e-4", data__folder="null", seeds=3, methods__panoptic__xe={"epochs": "7"})
    )
    assert (config.xe.rate, config.data.folder, config.seeds) == (0.0005, None, [3])
    assert [config.methods[key].xe.epochs for key in ("instance", "panoptic")] == [50, 7]


@pytest.mark.parametrize("tail", [b"\x05", b"\x09\0\0\0\0\0\0\0abc", bytes(64)])
def test_a_journal_drops_a_torn_item(tail, tmp_path):
    Journal(tmp_path / "j").append(b"one")
    with (tmp_path / "j").open("ab") as file:
        file.write(tail)
    journal = Journal(tmp_path / "j")
    journal.append(b"two")
    assert (journal.count, list(journal)) == (2, [b"one", b"two"])


def test_jobs_get_a_card_each(tmp_path):
    with free_card(["4", "7"], tmp_path) as first, free_card(["4", "7"], tmp_path) as second:
        assert (first, second) == (0, 1)
    with free_card(["7"], tmp_path), free_card(["7", "4"], tmp_path) as other:
        assert other == 1


def test_a_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert choose("auto").device.type == "cpu"
    with pytest.raises(PanocapError, match="device is cuda"):
        choose("cuda")


def test_help_imports_nothing_heavy():
    loaded = command(sys.executable, "-X", "importtime", "-m", "panocap", "--help", cwd=ROOT).output
    assert "caption" in loaded and not re.search(r"\| +(torch|numpy|pydantic)$", loaded, re.M)


@pytest.mark.parametrize(
    ("cpu", "precision"),
    [
        ("AuthenticAMD avx2", "fp32"),
        ("AuthenticAMD avx512_bf16", "bf16"),
        ("GenuineIntel avx512_bf16", "fp32"),
        ("GenuineIntel avx512_bf16 amx_bf16", "bf16"),
    ],
)
def test_a_cpu_computes_in_bf16_only_where_that_is_faster(cpu, precision, monkeypatch):
    monkeypatch.setattr("pathlib.Path.read_text", lambda _: cpu)
    assert choose("cpu", "auto").precision == precision


def test_a_workspace_of_the_first_release_still_resolves():
    content = raw()
    del content["xe"]["average"], content["scst"]["average"]
    assert resolve(content) == resolve(raw())
