"""Copy into an exported module the definitions that it uses, so that each is written only once."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from functools import cache

from hornbeam.core import text
from hornbeam.data.text import terms
from hornbeam.formats.exporters.programs.python_parts import (
    answers,
    arithmetic,
    hashes,
    inputs,
    text_scores,
    trees,
)

_MODULES = text, arithmetic, inputs, hashes, text_scores, trees, answers
_FROM_TERMS = ("MAX_CHARACTERS", "normalised")
"""The rest of that module is kernels."""


def _defined(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    targets = getattr(statement, "targets", [getattr(statement, "target", ast.Pass())])
    return [name for target in targets for name in _names(target)]


def _names(node: ast.AST) -> Iterator[str]:
    return (part.id for part in ast.walk(node) if isinstance(part, ast.Name))


@cache
def _definitions() -> tuple[dict[str, str], dict[str, str]]:
    """The import of each name from the standard library, and the source of each of ours."""
    imports: dict[str, str] = {}
    sources: dict[str, str] = {}
    for module in terms, *_MODULES:
        source = inspect.getsource(module)
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Import):
                imports |= {
                    one.asname or one.name: f"import {ast.unparse(one)}" for one in statement.names
                }
            elif isinstance(statement, ast.ImportFrom):
                if not str(statement.module).startswith("hornbeam"):
                    line = f"from {statement.module} import {{}}".format
                    imports |= {one.name: line(one.name) for one in statement.names}
            else:
                lines = source.splitlines()[statement.lineno - 1 : statement.end_lineno]
                for name in _defined(statement):
                    if module is not terms or name in _FROM_TERMS:
                        sources[name] = "\n".join(lines)
    return imports, sources


def fixed_code(program: str) -> str:
    """The imports and the definitions that the program needs."""
    (imports, sources), needed = _definitions(), set[str]()
    waiting = set(_names(ast.parse(program)))
    while waiting:
        needed.add(name := waiting.pop())
        waiting |= set(_names(ast.parse(sources.get(name, "")))) - needed
    lines = sorted(imports[name] for name in needed & imports.keys() - sources.keys())
    kept = dict.fromkeys(source for name, source in sources.items() if name in needed)
    return "\n\n\n".join(["\n".join(["from __future__ import annotations\n", *lines]), *kept])
