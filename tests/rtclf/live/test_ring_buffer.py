import re
import threading

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest

from rtclf.jit.memory import to_pointer
from rtclf.live import callback
from rtclf.live.ring_buffer import RingBuffer, get_next_entry, get_written_count, load_count, publish_entry

ENTRY_FLOATS = 64


@numba.njit(nogil=True)
def write_entries(address, count):
    """Fill each entry with its own index."""
    ring = to_pointer(address)
    for _ in range(count):
        entry = get_next_entry(ring)
        for index in range(ENTRY_FLOATS):
            entry[index] = get_written_count(ring)
        publish_entry(ring)


@pytest.mark.parametrize(
    ("written_count", "start", "first"), [(0, 0, 0), (5, 2, 2), (8, 0, 0), (13, 7, 7), (50, 3, 42)]
)
def test_copy_returns_entries_not_yet_overwritten(written_count, start, first):
    ring = RingBuffer(8, ENTRY_FLOATS)
    write_entries(ring.address, written_count)
    assert ring.get_count() == written_count
    assert ring.copy(start, written_count)[:, 0].tolist() == list(range(first, written_count))


@pytest.mark.parametrize(("extra_count", "expected"), [(3, [3, 4, 5, 6, 7]), (30, [])])
def test_entries_overwritten_after_the_count_are_omitted(extra_count, expected):
    ring = RingBuffer(8, ENTRY_FLOATS)
    write_entries(ring.address, 8 + extra_count)
    assert ring.copy(0, 8)[:, 0].tolist() == expected


def test_concurrent_reader_never_sees_a_torn_entry():
    ring, entry_count, start = RingBuffer(4096, ENTRY_FLOATS), 2_000_000, 0
    writer = threading.Thread(target=write_entries, args=(ring.address, entry_count))
    writer.start()
    while start < entry_count:
        stop = ring.get_count()
        entries = ring.copy(start, stop)
        assert (entries == np.arange(stop - len(entries), stop, dtype=np.float32)[:, None]).all()
        start = stop
    writer.join()


def assemble_for_aarch64(ir):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = llvm.parse_assembly(re.sub(r"^target .*$", "", ir, flags=re.MULTILINE))
    module.triple = "aarch64-unknown-linux-gnu"
    return (
        llvm.Target.from_triple(module.triple).create_target_machine(cpu="cortex-a53").emit_assembly(module)
    )


def test_callback_compiles_for_aarch64_with_a_barrier_and_no_allocator():
    callback.compile_callback()  # loads what it calls; a cached function has no IR to inspect
    ir = numba.cfunc(callback.SIGNATURE, _nrt=False, error_model="numpy")(
        callback.process_block
    ).inspect_llvm()
    assembly = assemble_for_aarch64(ir)
    assert re.search(r"dmb\s+ish\n", assembly)
    assert not re.search(r"bl\s+\w*(alloc|NRT_)", assembly)


def test_reader_acquires_on_aarch64():
    function = numba.njit("int64(uintp)")(load_count)
    assert re.search(
        r"(?s)dmb\s+ishld.*ldar", assemble_for_aarch64(function.inspect_llvm(function.signatures[0]))
    )
