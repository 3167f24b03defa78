import pytest

from tests.support.tree import Tree


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A tree in which the tiny config has run: three methods, one of them with both objectives."""
    folder = tmp_path_factory.mktemp("finished")
    (folder / "methods.yaml").write_text(
        "compare: [detection, instance, panoptic]\n"
        "methods: {detection: {self_critical: false}, instance: {self_critical: false}}\n"
    )
    tree = Tree(folder)
    tree.configs.append(folder / "methods.yaml")
    tree.output = tree.run().output
    return tree
