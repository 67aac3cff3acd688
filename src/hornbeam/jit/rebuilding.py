"""Rebuild a function from its source, so that numba-cuda can compile it."""

from __future__ import annotations
import __future__

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any


class _OperatorsToCalls(ast.NodeTransformer):
    def __init__(self, operators: Mapping[str, Any]) -> None:
        self._operators = operators

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = type(node.op).__name__
        if name not in self._operators:
            return node
        call = ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], [])
        return ast.copy_location(call, node)


def rebuild(function: Any, translate: Callable[[Any], Any], operators: Mapping[str, Any]) -> Any:
    """Every name from outside the function goes through `translate`.

    `operators` has functions to call in place of operators, by names such as "Add" and "Mult".
    """
    code, (lines, first_line) = function.__code__, inspect.getsourcelines(function)
    module: Any = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first_line - 1)
    module.body[0].decorator_list = []
    module = ast.fix_missing_locations(_OperatorsToCalls(operators).visit(module))
    outside = inspect.getclosurevars(function)
    names = {
        name: translate(value) for name, value in {**outside.globals, **outside.nonlocals}.items()
    }
    names = {"__name__": function.__module__, **operators, **names}
    exec(compile(module, code.co_filename, "exec", __future__.annotations.compiler_flag), names)
    return names[code.co_name]
