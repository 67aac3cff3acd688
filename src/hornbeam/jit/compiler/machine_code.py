"""From LLVM's text to an object file."""

from __future__ import annotations

from functools import cache
from typing import Any

from llvmlite import binding

from hornbeam.jit.compiler.lowering import Unit
from hornbeam.jit.loader import target_machine
from hornbeam.jit.waiting import give_up_if_stopped

_machine = cache(target_machine)
_RUNTIME = ("numba", "_numba", ".numba", "NRT_", "Py", "_Py")


def _linked(unit: Unit) -> Any:
    module = binding.parse_assembly(unit.text)
    module.verify()
    for part in unit.inlined:
        module.link_in(_for_inlining(part), preserve=True)
    return module


@cache
def _for_inlining(part: Any) -> Any:
    if not isinstance(part, Unit):
        return part._get_module_for_linking()
    module = _linked(part)
    if part.has_loops:  # Some are unrolled only in one round and folded only in the next.
        _optimise(module, part.symbol)
    module.get_function(part.symbol).linkage = "linkonce_odr"
    return module


def _optimise(module: Any, symbol: str) -> None:
    """Optimise with only `symbol` exported, since other names may clash between processes."""
    give_up_if_stopped()
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    passes = binding.create_pass_builder(_machine(), tuning)
    passes.getModulePassManager().run(module, passes)


def _require_no_runtime(module: Any, unit: Unit) -> None:
    """Refuse code that needs Numba's runtime: loading it without Numba would abort the process."""
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and value.name.startswith(_RUNTIME):
            raise TypeError(f"{unit.symbol} uses {value.name}, which is in Numba's runtime.")


def assemble(unit: Unit) -> bytes:
    module = _linked(unit)
    _optimise(module, unit.symbol)
    _require_no_runtime(module, unit)
    give_up_if_stopped()
    return bytes(_machine().emit_object(module))
