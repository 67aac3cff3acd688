"""From typed IR to the text of an LLVM module.

Numba gives each variable a slot in memory and clears it after its last use, for the sake of
reference counts. Kernels have none, so here variables are SSA values, joined by phi nodes.
A function returns a status, which is positive if it failed. Its arguments are a place for its
result, a place for Numba's description of an exception, and then the declared ones.
"""

from __future__ import annotations

import operator
from functools import cache
from types import SimpleNamespace
from typing import Any

from llvmlite import ir as llvm
from numba.core import analysis, callconv, compiler, errors, ir, targetconfig, types
from numba.core.lowering import Lower
from numba.core.registry import cpu_target

from hornbeam.jit import settings
from hornbeam.jit.compiler.checks import CheckingBuilder
from hornbeam.jit.compiler.kinds import OperationType
from hornbeam.jit.compiler.type_inference import INDEXED_BY_CONSTANTS, Typed, typing_context
from hornbeam.jit.primitives import I32, fail_if
from hornbeam.jit.waiting import give_up_if_stopped


class Unit:
    """The module of one function, and what it has to be linked with."""

    def __init__(self, symbol: str, has_loops: bool) -> None:
        self.symbol, self.has_loops, self.text = symbol, has_loops, ""
        self.inlined: dict[Any, None] = {}
        """Other units, and the libraries of functions that Numba implements."""
        self.callees: dict[str, None] = {}

    def add_linking_library(self, library: Any) -> None:
        self.inlined[library] = None
        if isinstance(library, Unit):
            self.callees |= library.callees


@cache
def _target_context() -> Any:
    shared = cpu_target.target_context
    return shared.subtarget(
        typing_context=typing_context(), error_model=callconv.create_error_model("numpy", shared)
    )


def refresh() -> None:
    """Pick up the types and operators that were registered since the last call."""
    _target_context().refresh()


@cache
def _implementation(function: Any, signature: Any) -> Any:
    return _target_context().get_function(function, signature)


@cache
def _packer(parameters: tuple[Any, ...]) -> Any:
    return _target_context().get_arg_packer(parameters)


@cache
def function_type(signature: Any) -> Any:
    return _target_context().call_conv.get_function_type(signature.return_type, signature.args)


def emit_call(builder: Any, callee: Any, signature: Any, args: Any, *, may_fail: bool) -> Any:
    with builder.goto_entry_block():
        place = builder.alloca(function_type(signature).args[0].pointee)
    words = _packer(signature.args).as_arguments(builder, args)
    status = builder.call(callee, [place, builder.function.args[1], *words])
    if may_fail:
        fail_if(builder, builder.icmp_signed(">", status, I32(0)))
    context = _target_context()
    if signature.return_type == types.none:
        return context.get_dummy_value()
    return context.get_returned_value(builder, signature.return_type, builder.load(place))


def lower(typed: Typed, symbol: str, *, is_inline: bool) -> Unit:
    give_up_if_stopped()
    graph = analysis.compute_cfg_from_blocks(typed.code.blocks)
    context, unit, flags = _target_context(), Unit(symbol, bool(graph.loops())), compiler.Flags()
    module, signature = context.create_module(symbol), typed.result(*typed.parameters)
    function = llvm.Function(module, function_type(signature), symbol)
    for place in function.args[:2]:
        place.add_attribute("noalias")
    if is_inline:
        function.attributes.add("alwaysinline")
    flags.error_model = "numpy"
    with context.push_code_library(unit), targetconfig.ConfigStack().enter(flags):
        _Lowering(context, typed, function).write(graph.topo_order())
    unit.text = str(module)
    return unit


class _Lowering(Lower):
    """Numba's rules for expressions, with this module's variables and control flow."""

    def __init__(self, context: Any, typed: Typed, function: Any) -> None:
        self.context, self.typed, self.function = context, typed, function
        self.func_ir = typed.code
        self.fndesc = SimpleNamespace(typemap=typed.variables, calltypes=typed.calls)
        kind = CheckingBuilder if settings.IS_CHECKED else llvm.IRBuilder
        self.builder = kind(function.append_basic_block("entry"))
        self.values: dict[str, Any] = {}

    def write(self, order: list[int]) -> None:
        """Write the blocks in `order`, which must set each variable before it is read."""
        blocks, builder = self.func_ir.blocks, self.builder
        self.starts = {label: self.function.append_basic_block() for label in sorted(order)}
        self.fnargs = _packer(self.typed.parameters).from_arguments(builder, self.function.args[2:])
        builder.branch(self.starts[order[0]])
        self.phis = {label: self._open_phis(label) for label in order}
        for label in order:
            builder.position_at_end(self.starts[label])
            for statement in blocks[label].body:
                self.loc = statement.loc
                try:
                    self._write_statement(statement, label)
                except Exception as error:
                    error.add_note(f"While compiling {statement} at {statement.loc}")
                    raise

    def _open_phis(self, label: int) -> list[Any]:
        self.builder.position_at_end(self.starts[label])
        phis = [statement for statement in self.func_ir.blocks[label].body if _is_phi(statement)]
        for name in (phi.target.name for phi in phis):
            self.values[name] = self.builder.phi(self.context.get_value_type(self.typeof(name)))
        return phis

    def _write_statement(self, statement: Any, label: int) -> None:
        match statement:
            case ir.Assign() if not _is_phi(statement):
                name = statement.target.name
                self.values[name] = self._evaluate(statement, self.typeof(name))
            case ir.SetItem():
                operands = statement.target, statement.index, statement.value
                self._apply(operator.setitem, self.typed.calls[statement], operands)
            case ir.SetAttr():
                signature = self.typed.calls[statement]
                values = self._cast_all((statement.target, statement.value), signature)
                self.context.get_setattr(statement.attr, signature)(self.builder, values)
            case ir.Jump():
                self._feed_phis(label, statement.target)
                self.builder.branch(self.starts[statement.target])
            case ir.Branch():
                condition = self._cast_var(statement.cond, types.boolean)
                targets = statement.get_targets()
                self._feed_phis(label, *targets)
                self.builder.cbranch(condition, *(self.starts[target] for target in targets))
            case ir.Return():
                result = self._cast_var(statement.value, self.typed.result)
                result = self.context.get_return_value(self.builder, self.typed.result, result)
                self.context.call_conv.return_value(self.builder, result)
            case ir.Assign() | ir.PopBlock():
                pass
            case _:
                raise errors.UnsupportedError("A kernel cannot do this.", loc=statement.loc)

    def _feed_phis(self, label: int, *targets: int) -> None:
        incoming = []
        for phi in (phi for target in targets for phi in self.phis[target]):
            source = phi.value.incoming_values[phi.value.incoming_blocks.index(label)]
            node, kind = self.values[phi.target.name], self.typeof(phi.target.name)
            value = node.type(None) if source is ir.UNDEFINED else self._cast_var(source, kind)
            incoming.append((node, value))
        for node, value in incoming:  # Only now, as a cast may have begun another block.
            node.add_incoming(value, self.builder.block)

    def _evaluate(self, assignment: Any, kind: Any) -> Any:
        source = assignment.value
        if not isinstance(source, ir.Arg):
            return self.lower_assign(kind, assignment)
        value, given = self.fnargs[source.index], self.typed.parameters[source.index]
        if isinstance(given, types.Omitted):
            return self.context.get_constant_generic(self.builder, kind, given.value)
        return self.context.cast(self.builder, value, given, kind)

    def _cast_all(self, variables: Any, signature: Any) -> list[Any]:
        return [self._cast_var(*pair) for pair in zip(variables, signature.args, strict=True)]

    def _apply(self, function: Any, signature: Any, operands: Any, kind: Any = None) -> Any:
        typing = self.context.typing_context
        function = typing.resolve_value_type(function)
        exact = typing.resolve_function_type(function, signature.args, {})
        value = _implementation(function, exact)(self.builder, self._cast_all(operands, signature))
        return kind and self.context.cast(self.builder, value, signature.return_type, kind)

    def loadvar(self, name: str) -> Any:
        return self.values[name]

    def incref(self, kind: Any, value: Any) -> None:
        pass

    def lower_binop(self, kind: Any, expression: Any, function: Any) -> Any:
        """Integers wrap, as hashes need. Numba tells LLVM that signed ones never overflow."""
        operands, written = (expression.lhs, expression.rhs), self.builder.block.instructions
        first = len(written)
        value = self._apply(function, self.typed.calls[expression], operands, kind)
        for instruction in written[first:]:
            instruction.flags = [flag for flag in instruction.flags if flag != "nsw"]
        return value

    def lower_getitem(self, kind: Any, _: Any, value: Any, index: Any, signature: Any) -> Any:
        return self._apply(operator.getitem, signature, (value, index), kind)

    def lower_call(self, kind: Any, call: Any) -> Any:
        function, signature = self.typeof(call.func.name), self.typed.calls[call]
        if signature.recvr or isinstance(signature.return_type, types.Phantom):
            return super().lower_call(kind, call)
        args = self.fold_call_args(function, signature, call.args, call.vararg, call.kws)
        if isinstance(function, OperationType):
            value = function.emitters[signature.args](self.context, self.builder, signature, args)
        else:
            value = _implementation(function, signature)(self.builder, args)
        value = self.context.get_dummy_value() if value is None else value
        return self.context.cast(self.builder, value, signature.return_type, kind)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if expression.op == "static_getitem":
            value, index = expression.value, expression.index_var
            if not isinstance(self.typeof(value.name), INDEXED_BY_CONSTANTS):
                return self.lower_getitem(kind, None, value, index, self.typed.calls[expression])
        return super().lower_expr(kind, expression)


def _is_phi(statement: Any) -> bool:
    is_computed = isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr)
    return bool(is_computed and statement.value.op == "phi")
