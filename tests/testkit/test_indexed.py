"""The generator of kernels, and their reference on numpy."""

import re
from functools import cache
from itertools import product

import numpy as np
import pytest

from testkit.kernels.triton import operations
from testkit.kernels.triton.emulator import emulate
from testkit.kernels.triton.indexed import BLOCKS, indexed, serving


@pytest.fixture
def strict():
    with operations.strictly():
        yield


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


def test_a_cast_that_names_its_rounding_goes_to_the_nearest_even_number(strict):
    narrow = 'tl.cast(tl.cast(i + 2049, tl.float32), tl.float16, fp_downcast_rounding="rtne")'
    assert after(f"tl.store(p + i, {narrow})") == [2048, 2050, 2052, 2052]


kernel = cache(indexed)
each_family = pytest.mark.parametrize("family", [indexed, serving])


@each_family
def test_a_seed_gives_one_kernel(family):
    assert family(3).source("kernel") == family(3).source("kernel") != family(4).source("kernel")


@each_family
@pytest.mark.parametrize("seed", range(20))
def test_a_kernel_is_defined_and_writes_something(strict, family, seed):
    program = family(seed)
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


@pytest.mark.slow
def test_each_way_of_writing_a_serving_kernel_is_drawn():
    programs = list(map(serving, range(300)))
    text = "".join(program.source("kernel") for program in programs)
    quotients = r"\) // 2\)", r"\) >> 3\)", r" % 8\) // 8\)", r"// run_", r"// (12|24|48|96)\)"
    near_misses = r" \+ 1\) // ", r"// 3\)", r"\+ offset_\d+\) //", r"pointers_\d+ \+= .* % 2\)"
    loops = "while ", "flatten=True", r"pointers_\d+ \+= ", r"offsets_\d+ \+= ", r"ks_\d+ \+= "
    rest = "other=-1", r"i_\d+ % size", "tokens_", "rows_", "atomic_add", r"tl\.load\(out_"
    shared = (r"dot\(q_\d+, (tile_\d+)\)[^@]{,900}dot\(weights_\d+, tl\.trans\(\1\)",)
    patterns = *quotients, *near_misses, *loops, *rest, *shared
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == []
    assert {(p.warps, p.stages) for p in programs} == {*product((1, 2, 4, 8), (1, 2, 3))}
    assert {"u8", "i8", "i32", "fp8e4nv", "fp8e5"} <= {kind for p in programs for kind in p.types}
    assert any(value < 0 for program in programs for value in program.scalars.values())
