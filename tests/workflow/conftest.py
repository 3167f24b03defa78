import pytest

from tests.support.tree import Tree


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A tree in which the tiny config has run: three methods, one of them with both stages."""
    folder = tmp_path_factory.mktemp("finished")
    (folder / "methods.yaml").write_text(
        "compare: [detection, instance, panoptic]\n"
        "methods: {detection: {self_critical: false}, instance: {self_critical: false}}\n"
    )
    tree = Tree(folder)
    tree.configs.append(folder / "methods.yaml")
    # Every import is logged, so that a test can see which modules each stage really loaded.
    (folder / "sitecustomize.py").write_text(
        "import atexit, json, sys\n"
        "def record():\n"
        "    if 'panocap.stages' in sys.modules:\n"
        "        loaded = [name for name in sys.modules if name.startswith('panocap')]\n"
        "        print(json.dumps([sys.argv[2], loaded]), file=open('loaded.jsonl', 'a'))\n"
        "atexit.register(record)\n"
    )
    tree.output = tree.run().output
    return tree
