"""The generator of kernels, and their reference on numpy."""

import re
from functools import cache

import numpy as np
import pytest

from testkit.kernels.triton import operations
from testkit.kernels.triton.emulator import emulate
from testkit.kernels.triton.indexed import BLOCKS, indexed


@pytest.fixture
def strict():
    token = operations.STRICT.set(True)
    yield
    operations.STRICT.reset(token)


def after(line):
    source = f"def kernel(p):\n    i = tl.arange(0, 4)\n    {line}"
    emulate(source, "kernel", 1, [array := np.zeros(4, np.int32)])
    return array.tolist()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("(i - 3) // 2", [-1, -1, 0, 0]),
        ("(i - 3) % 2", [-1, 0, -1, 0]),
        ("7 // (i - 4)", [-1, -2, -3, -7]),
        ("(i - 3) >> 1", [-2, -1, -1, 0]),
        ("tl.cast(i - 2, tl.uint8) >> 1", [127, 127, 0, 0]),
        ("tl.cast(i + 126, tl.int8)", [126, 127, -128, -127]),
        ("tl.cast(i, tl.uint32) > i - 2", [0, 0, 1, 1]),
        ("~(2 > i)", [0, 0, 1, 1]),
    ],
)
def test_the_reference_computes_as_c_does(strict, expression, expected):
    assert after(f"tl.store(p + i, {expression})") == expected


def test_a_cast_pointer_keeps_its_address():
    line = "tl.store(tl.cast(p + i, tl.pointer_type(tl.int8)) + 1, i)"
    assert after(line) == [0, 256, 512, 768]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("4 // i", "division by zero"),
        ("tl.cast(i, tl.int8) * 64", "signed overflow"),
        ("i << 30", "signed overflow"),
        ("i >> (i - 1)", "shift"),
        ("tl.cast(i + 2047, tl.float16)", "rounded"),
        ("tl.sum(tl.cast(i + 100, tl.bfloat16), 0)", "rounded"),
        ("tl.load(p + i + 1)", "out of bounds"),
        ("tl.load(p + (i - 1))", "out of bounds"),
        ("tl.load(tl.cast(p + i // 2, tl.pointer_type(tl.int64)))", "misaligned"),
        ("tl.store(p + i // 2, i)", "race"),
        ("tl.store(p + i, i); tl.store(p, 0)", "race"),
    ],
)
def test_what_has_no_one_right_result_is_undefined(strict, line, fault):
    with pytest.raises(operations.Undefined, match=fault):
        after(line)


kernel = cache(indexed)


def test_a_seed_gives_one_kernel():
    assert indexed(3).source("kernel") == indexed(3).source("kernel") != indexed(4).source("kernel")


@pytest.mark.parametrize("seed", range(20))
def test_a_kernel_is_defined_and_writes_something(strict, seed):
    program = kernel(seed)
    before, arrays = program.arrays(BLOCKS), program.arrays(BLOCKS)
    emulate(program.source("kernel"), "kernel", BLOCKS, program.arguments(arrays))
    assert not all(map(np.array_equal, before, arrays))


@pytest.mark.slow
def test_every_operation_and_every_kind_of_step_is_drawn():
    text = "".join(kernel(seed).source("kernel") for seed in range(400))
    tables = "BINARY", "UNARY", "COMPARISONS", "REDUCTIONS", "POSITIONS", "ATOMICS"
    spellings = [op.text for table in tables for op in getattr(operations, table)]
    words = [max(re.split(r"\{\}", spelling), key=len) for spelling in spellings]
    words += [f"tl.{kind.name}" for kind in operations.TYPES.values() if kind != np.float64]
    words += ["@noinline", "for ", "else:", "num_stages", "pointer_type", "mma_v2", "tl.dot("]
    words += [f"tl.{name}(" for name in ("permute", "join", "split", "flip", "sort", "gather")]
    words += ["associative_scan", "set_auto_layout", "LinearLayout", "allocate_shared_memory"]
    assert [word for word in words if word not in text] == []
