"""From LLVM's text to an object file, and from an object file to an address."""

from __future__ import annotations

from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import config
from numba.core.registry import cpu_target

from hornbeam.jit.lowering import Unit


def _machine() -> Any:
    return cpu_target.target_context.codegen()._tm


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
    """All else becomes private, as another process may give the same names to other things."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=int(config.OPT))
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    passes = binding.create_pass_builder(_machine(), tuning)
    passes.getModulePassManager().run(module, passes)


def assemble(unit: Unit) -> bytes:
    module = _linked(unit)
    _optimise(module, unit.symbol)
    return bytes(_machine().emit_object(module))


@cache
def _loader() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine()
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)


def load(code: bytes, symbol: str) -> int:
    """Put an object file in memory for good. What it calls must be there already."""
    loader = _loader()
    loader.add_object_file(binding.ObjectFileRef.from_data(code))
    loader.finalize_object()
    return int(loader.get_function_address(symbol))
