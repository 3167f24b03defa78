"""The first release's `panocap init` copied its rules into the workspace, and they import panocap.

This answers those imports, so that such a workspace runs as it is. `rules.py` has what they get.
"""

from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each module that those rules import, and where its names are now.
MOVED = {
    "panocap.errors": "panocap.runtime.errors",
    "panocap.files": "panocap.io.files",
    "panocap.fingerprint": "panocap.compat.rules",
    "panocap.settings": "panocap.compat.rules",
    "panocap.data.catalogue": "panocap.plan.catalogue",
    "panocap.data.mirror": "panocap.io.download",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, _: object = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(MOVED[module.__name__]))
        vars(module).update({name: names[name] for name in names if not name.startswith("_")})
