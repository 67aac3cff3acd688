"""From a Python function to Numba's IR in SSA form, with a type for each variable.

These are the few of Numba's passes that matter to code with no objects, exceptions or reference
counts. Numba works out the type of `a + b` afresh at each use, trying every rule it has; here each
answer is remembered.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba.core import analysis, bytecode, errors, interpreter, ir_utils, ssa, transforms, types
from numba.core.rewrites.static_getitem import RewriteConstGetitems
from numba.core.typeinfer import ConstraintNetwork, TypeInferer
from numba.core.typing import Context

from hornbeam.jit.compiler.builtins import REPLACEMENTS
from hornbeam.jit.waiting import give_up_if_stopped

INDEXED_BY_CONSTANTS = (types.BaseTuple, types.Record)


class Typed(NamedTuple):
    code: Any
    parameters: tuple[Any, ...]
    variables: dict[str, Any]
    result: Any
    calls: dict[Any, Any]


class _Typing(Context):
    def init(self) -> None:
        self._signatures: dict[Any, Any] = {}
        self._attributes_of: dict[Any, Any] = {}
        self._builtins: dict[Any, Any] = {}

    def refresh(self) -> None:
        super().refresh()
        self._builtins.clear()  # An import may have given an operator more types.

    def resolve_value_type(self, value: Any) -> Any:
        if not isinstance(value, type | type(len)):
            return super().resolve_value_type(value)
        if value not in self._builtins:
            self._builtins[value] = super().resolve_value_type(REPLACEMENTS.get(value, value))
        return self._builtins[value]

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        if keywords or function == "static_getitem":
            return super().resolve_function_type(function, args, keywords)
        key = function, *args
        signature = self._signatures.get(key)
        if signature is None:
            signature = self._signatures[key] = super().resolve_function_type(function, args, {})
        return signature

    def resolve_setitem(self, *args: Any) -> Any:
        return self.resolve_function_type(self.resolve_value_type(operator.setitem), args, {})

    def resolve_static_getitem(self, value: Any, index: Any) -> Any:
        if isinstance(value, INDEXED_BY_CONSTANTS):
            return super().resolve_static_getitem(value, index)
        return None

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        if (owner, name) not in self._attributes_of:
            self._attributes_of[owner, name] = super().resolve_getattr(owner, name)
        return self._attributes_of[owner, name]


@cache
def typing_context() -> Any:
    return _Typing()


class _Constraints(ConstraintNetwork):
    def propagate(self, inferer: Any) -> list[Exception]:
        """Unlike Numba's, this does not swap the process's warning filters at each step."""
        failures: list[Exception] = []
        for constraint in self.constraints:
            try:
                constraint(inferer)
            except errors.TypingError as failure:  # A later round may know more.
                failures.append(errors.TypingError(str(failure), loc=constraint.loc))
        return failures


@cache
def _untyped(function: Callable[..., Any], are_none: tuple[bool, ...]) -> Any:
    """Without the branches that constants, and arguments that are None, rule out."""
    identity = bytecode.FunctionIdentity.from_function(function)
    code = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
    code.blocks = transforms.canonicalize_cfg(code.blocks)
    args = [types.none if is_none else types.int64 for is_none in are_none]
    analysis.dead_branch_prune(code, args)
    rewrite = RewriteConstGetitems()
    for label, block in code.blocks.items():
        if rewrite.match(code, block, None, None):
            code.blocks[label] = rewrite.apply()
    code = ssa.reconstruct_ssa(code)
    code._definitions = ir_utils.build_definitions(code.blocks)
    return code


def _is_none(kind: Any) -> bool:
    return bool(kind == types.none or (isinstance(kind, types.Omitted) and kind.value is None))


def infer(function: Callable[..., Any], parameters: tuple[Any, ...], result: Any = None) -> Typed:
    give_up_if_stopped()
    code = _untyped(function, tuple(map(_is_none, parameters)))
    inferer = TypeInferer(typing_context(), code, None)
    inferer.constraints = _Constraints()
    for position, (name, kind) in enumerate(zip(code.arg_names, parameters, strict=True)):
        inferer.seed_argument(name, position, kind)
    if result is not None:
        inferer.seed_return(result)
    inferer.build_constraint()
    inferer.propagate()
    return Typed(code, parameters, *inferer.unify())
