"""What a stage depends on: its settings, and the code of every panocap module that it imports.

Snakemake does not see either by itself. Each rule passes `job(...)` as its one tracked parameter.
"""

import ast
import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_DECLARATIONS = "panocap.config.schema"
_HAVE_DOCSTRINGS = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def job(stage: str | None, *chosen: str, **settings: object) -> str:
    """The JSON that a stage receives. `chosen` names the modules that it imports by name.

    With no `stage`, code is left out: a download or a check is not repeated for a new panocap.
    """
    if stage is not None:
        settings["code"] = code_hash((stage_module(stage), *chosen))
    return json.dumps(settings, sort_keys=True, default=lambda section: section.model_dump())


@cache
def code_hash(roots: tuple[str, ...]) -> str:
    hashes = [_parse(module)[0] for module in sorted(modules(roots))]
    return hashlib.sha256("".join(hashes).encode()).hexdigest()[:16]


def modules(roots: Iterable[str]) -> set[str]:
    """The modules that a stage can load, starting from the runner and `roots`."""
    found: set[str] = set()
    pending = ["panocap.stages.__main__", *roots]
    while pending:
        module = pending.pop()
        if module and module not in found and module != _DECLARATIONS:
            found.add(module)
            pending += [module.rpartition(".")[0], *_parse(module)[1]]
    return found


def _file(module: str) -> Path:
    path = _ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _parse(module: str) -> tuple[str, list[str]]:
    """The hash of a module's syntax tree, and the panocap modules that it imports anywhere."""
    tree = ast.parse(_file(module).read_bytes(), str(_file(module)))
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, _HAVE_DOCSTRINGS) and ast.get_docstring(node) is not None:
            del node.body[0]
    ours = [name for name in names if name.startswith("panocap.") and _file(name).exists()]
    return hashlib.sha256(" ".join(_tokens(tree)).encode()).hexdigest(), ours


def _tokens(node: object) -> Iterator[str]:
    """Spell out a tree the same way in every Python version, as `ast.dump` does not."""
    if isinstance(node, ast.JoinedStr):  # Some versions put empty strings into f-strings.
        node = [part for part in node.values if getattr(part, "value", None) != ""]
    if isinstance(node, ast.AST):
        yield f"{type(node).__name__}("
        for name, value in ast.iter_fields(node):
            if value is not None and value != []:  # New versions add fields, empty by default.
                yield name
                yield from _tokens(value)
        yield ")"
    elif isinstance(node, list):
        yield "["
        for item in node:
            yield from _tokens(item)
        yield "]"
    else:
        yield ascii(node)


def stage_module(stage: str) -> str:
    """The module of `stages/` that has this stage's function."""
    for path in (_ROOT / "panocap/stages").glob("[a-z]*.py"):
        if f"\ndef {stage}(" in path.read_text(encoding="utf-8"):
            return f"panocap.stages.{path.stem}"
    raise KeyError(stage)
