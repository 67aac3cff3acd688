"""Checks of the operations on scalars whose result LLVM leaves undefined, where Python does not.

Such a result differs among processors, and lets the optimiser drop the code around it. Lanes of
vectors are not checked, since unused ones often hold anything.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from hornbeam.jit.primitives import fail_if


class CheckingBuilder(ir.IRBuilder):  # type: ignore[misc, unused-ignore]
    def shl(self, value: Any, count: Any) -> Any:
        return super().shl(value, self._below_width(count))

    def ashr(self, value: Any, count: Any) -> Any:
        return super().ashr(value, self._below_width(count))

    def lshr(self, value: Any, count: Any) -> Any:
        return super().lshr(value, self._below_width(count))

    def fptosi(self, value: Any, target: Any) -> Any:
        self._require_in_range(value, target, is_signed=True)
        return super().fptosi(value, target)

    def fptoui(self, value: Any, target: Any) -> Any:
        self._require_in_range(value, target, is_signed=False)
        return super().fptoui(value, target)

    def _below_width(self, count: Any) -> Any:
        if isinstance(count.type, ir.IntType) and not isinstance(count, ir.Constant):
            fail_if(self, self.icmp_unsigned(">=", count, count.type(count.type.width)))
        return count

    def _require_in_range(self, value: Any, target: Any, is_signed: bool) -> None:
        if isinstance(target, ir.IntType):
            high = 2.0 ** (target.width - is_signed)
            too_low = self.fcmp_unordered("<", value, value.type(-high if is_signed else 0.0))
            fail_if(self, self.or_(too_low, self.fcmp_unordered(">=", value, value.type(high))))
