"""From an object file to an address. This needs LLVM, but not Numba."""

from __future__ import annotations

from functools import cache
from typing import Any

from llvmlite import binding

from hornbeam.jit import settings


def target_machine() -> Any:
    """As Numba makes it for code that is run where it is compiled."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(
        settings.PROCESSOR, settings.FEATURES, opt=3, reloc=relocation, jit=True
    )


@cache
def _engine() -> Any:
    binding.check_jit_execution()  # Where that is forbidden, a call would end the process.
    return binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())


def load(code: bytes, symbol: str) -> int:
    """Put an object file in memory for good. What it calls must be there already."""
    engine = _engine()
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))
