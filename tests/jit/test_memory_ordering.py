"""An x86 processor keeps loads and stores in order unasked, so only the code can show a lapse."""

import re
from pathlib import Path

import pytest
from llvmlite import binding

import hornbeam
from hornbeam.jit import team
from hornbeam.jit.compiler import machine_code
from hornbeam.jit.kernels import compiler

# For each kernel, what it does to words that other threads watch, and Apple's instruction for that.
ACQUIRE = "load acquire", "lda(pu?)?r"
RELEASE = "store release", "stlu?r"
BOTH = "atomicrmw acq_rel", "ldaddal"
ORDERINGS = {
    team.run_tasks: [RELEASE, ACQUIRE],  # It publishes a job, and waits for the results.
    team._work: [ACQUIRE, BOTH, BOTH],  # It looks for a task, claims it, and reports it done.
    team._serve: [ACQUIRE, ACQUIRE],  # It watches for the end, and for a job.
    team._start_threads: [BOTH, BOTH, BOTH],  # A thread is counted, refused, or leaves.
}
_ATOMIC = re.compile(
    r"\b(load|store|atomicrmw|cmpxchg)\b.* (unordered|monotonic|acq\w+|release|seq_cst)\b"
)


def llvm_module(kernel, monkeypatch):
    modules = []
    monkeypatch.setattr(
        "hornbeam.jit.compiler.assemble", lambda unit: modules.append(machine_code._linked(unit))
    )
    compiler.compile_kernel(kernel)
    return modules[0]


@pytest.mark.parametrize("kernel", ORDERINGS, ids=lambda kernel: kernel.name)
def test_the_team_orders_its_loads_and_stores_on_arm(kernel, monkeypatch):
    module = llvm_module(kernel, monkeypatch)
    found = list(map(" ".join, _ATOMIC.findall(str(module))))
    # Python may repeat the test of a loop.
    while found.count(ACQUIRE[0]) > ORDERINGS[kernel].count(ACQUIRE) > 0:
        found.remove(ACQUIRE[0])
    assert sorted(found) == sorted(ordering for ordering, _ in ORDERINGS[kernel])

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine_code._optimise(module, kernel.name)
    module.triple = "arm64-apple-darwin"
    apple = binding.Target.from_triple(module.triple).create_target_machine("apple-m1")
    module.data_layout = str(apple.target_data)
    assembly = apple.emit_assembly(module)
    for _, instruction in ORDERINGS[kernel]:
        assert re.search(rf"\t{instruction}\t", assembly)


def test_threads_signal_to_each_other_nowhere_else():
    package = Path(hornbeam.__file__).parent
    words = rb"load_atomic|store_atomic|atomic_rmw|cmpxchg|nontemporal|yield_core"
    found = {path.name for path in package.rglob("*.py") if re.search(words, path.read_bytes())}
    assert found == {"team.py", "system.py"}
