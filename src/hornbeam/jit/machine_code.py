"""From LLVM's text to an object file, and from an object file to an address."""

from __future__ import annotations

from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import config
from numba.core.registry import cpu_target

from hornbeam.jit.lowering import Unit


@cache
def _module_of(part: Any) -> Any:
    return _linked(part) if isinstance(part, Unit) else part._get_module_for_linking()


def _linked(unit: Unit) -> Any:
    module = binding.parse_assembly(unit.text)
    module.verify()
    for part in unit.inlined:
        module.link_in(_module_of(part), preserve=True)
    return module


def assemble(unit: Unit) -> bytes:
    """Inline functions are optimised only here, in each kernel that they end up in."""
    machine = cpu_target.target_context.codegen()._tm
    module = _linked(unit)
    tuning = binding.create_pipeline_tuning_options(speed_level=int(config.OPT))
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


class Loaded:
    """An object file in memory, for as long as this lives. What it calls must be there already."""

    def __init__(self, code: bytes, symbol: str) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine()
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(symbol)
        binding.add_symbol(symbol, self.address)
