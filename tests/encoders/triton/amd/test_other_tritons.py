"""Some of this folder's tests again, under Tritons that spell and lower WMMA differently."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.kernels.triton.versions import environment_with_triton

HERE = Path(__file__).parent
BY_HAND = "test_matmul.py::test_scales_laid_out_by_hand_are_accepted_exactly_if_they_are_right"
ON_3_7 = [
    BY_HAND,
    "test_matmul.py::test_a_k_width_is_accepted_exactly_if_the_product_is_right",
    "test_dot.py::test_a_shallow_dot_is_right_whatever_triton_picks",
]
ON_3_9 = [
    BY_HAND,
    "test_layouts.py::test_linear_forms_and_scale_layouts_equal_tritons_over_a_sweep",
    "test_matmul.py::test_a_k_width_is_accepted_exactly_if_the_product_is_right[gfx1200-32]",
    "test_dot.py::test_a_scaled_dot_with_no_layouts_is_right[e2m1-e2m1-gfx1250]",
    "test_dot.py::test_scales_follow_the_operands_that_the_author_placed[gfx1250]",
    "test_dot.py::test_a_batch_of_dots_is_right[gfx1200-1]",
    "test_ops.py::test_a_transpose_by_buffer_accesses_is_right_under_each_good_answer",
    "test_ops.py::test_a_direct_copy_to_lds_gets_the_widest_layout_that_fills_it_in_order",
    "test_ops.py::test_a_direct_copy_of_strided_halves_is_a_conflict",
]


@pytest.mark.slow
@pytest.mark.parametrize(("version", "tests"), [("3.7", ON_3_7), ("3.9", ON_3_9)])
def test_they_pass_under_another_triton(version, tests):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", *[str(HERE / t) for t in tests]],
        env=environment_with_triton(version),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:]
    # Under Triton 3.6 some of them would be skipped.
    assert not re.search(r"\d+ skipped", done.stdout)
