"""Fields of a packed word become 16-bit floats in pairs, with the bits that a conversion gives."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl

from testkit.harness.triton_forms import outcome, ptx
from testkit.kernels.triton import Case
from testkit.kernels.triton.lowering import lowered
from tilesat.clients import Client

TYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16}


@triton.jit
def unpacked(x, packed, scales, y, length, HOW: tl.constexpr, MASK: tl.constexpr):
    """Where `x` is the identity, `y` has the weights."""
    m, k, n = tl.arange(0, 32), tl.arange(0, 32)[:, None], tl.arange(0, 64)[None, :]
    kind: tl.constexpr = x.dtype.element_ty
    total = tl.zeros((32, 64), tl.float32)
    for start in range(0, length, 32):
        field = tl.load(packed + n * 16 + (start + k) // 2) >> k % 2 * 4 & MASK
        zero, scale = tl.load(packed + n * 16) & 7, tl.load(scales + n)
        if HOW == "plain":
            weights = field.to(kind) * scale
        elif HOW == "less a number":
            weights = (field - 8).to(kind) * scale
        elif HOW == "less a field":
            weights = (field - zero).to(kind) * scale
        elif HOW == "less a float":
            weights = (field.to(kind) - zero.to(kind)) * scale
        elif HOW == "in f32":
            weights = ((field.to(tl.float32) - zero) * scale.to(tl.float32)).to(kind)
        elif HOW == "by an f32":
            weights = ((field.to(tl.float32) - 8) * (scale.to(tl.float32) * 0.3)).to(kind)
        elif HOW == "then summed":
            weights = ((field.to(tl.float32) - 8) * scale.to(tl.float32)).to(kind) + scale
        else:
            weights = ((field.to(tl.float32) - 7.5) * scale.to(tl.float32)).to(kind)
        total = tl.dot(tl.load(x + m[:, None] * 32 + start + m[None, :]), weights, total)
    tl.store(y + m[:, None] * 64 + n, total)


def arguments(kind):
    """The scales have full mantissas, and some are subnormal."""
    random, element = np.random.default_rng(0), TYPES[kind]
    least = float(ml_dtypes.finfo(element).smallest_subnormal)
    scales = random.normal(size=64) * random.choice([1, 1, 37 * least], 64)
    packed = random.integers(-(1 << 31), 1 << 31, 64 * 16, np.int32)
    x, y = np.eye(32, dtype=element).ravel(), np.zeros(32 * 64, np.float32)
    return [x, packed, scales.astype(element), y, 32]


def is_unpacked_exactly(how, kind, mask=15):
    case = Case(unpacked, f"*{kind} *i32 *{kind} *fp32 i32", {"HOW": how, "MASK": mask})
    answers = Client().solve(stock := lowered(case), alternatives=2).alternatives
    module = next(answer.module for answer in answers if not answer.stock)
    found = [outcome(ptx(case, each), arguments(kind)) for each in (stock, module)]
    assert found[0] == found[1] and any(found[0][3])
    assert Client().check(module).status == "valid"
    return "lop3" in module


@pytest.mark.slow
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    "how", ["plain", "less a number", "less a field", "less a float", "in f32"]
)
def test_a_field_less_its_zero_point_takes_no_conversion(how, kind):
    assert is_unpacked_exactly(how, kind)


@pytest.mark.parametrize("how", ["by an f32", "then summed", "less a fraction"])
def test_a_product_stays_in_f32_where_16_bits_might_round_otherwise(how):
    assert not is_unpacked_exactly(how, "bf16")


@pytest.mark.parametrize(
    ("kind", "mask", "fits"),
    [("bf16", 127, True), ("bf16", 255, False), ("fp16", 1023, True), ("fp16", 1024, False)],
)
def test_only_a_field_that_fits_the_mantissa_is_put_there(kind, mask, fits):
    assert is_unpacked_exactly("less a number", kind, mask) == fits
