"""Ops whose hardware unit takes whole, aligned registers: the matrix unit, the PRNG and others."""

from ....solver.problem import relation
from ...ir.graph import Op
from ..layouts import Form, Layout, native
from ..targets import Chip, Work
from .transfer import Plan, Transfer, all_native, fixed, names, result_form, rule


@rule(*names("tpu", "matmul conv matmul_acc_lhs matmul_lhs_fifo matmul_push_rhs"))
@rule(*names("tpu", "matmul_pop matmul_pop_fifo"))
def matmul(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    message = "the matrix unit takes and gives whole tiles, with no offsets"
    return fixed("matmul.tiles", message, all_native(op, forms))


@rule("tpu.prng_random_bits")
def random_bits(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    message = "random bits come a whole register at a time"
    return fixed("prng.tiles", message, all_native(op, forms))


@rule("tpu.iota")
def iota(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    form = result_form(op)
    counted = {axis - len(form.shape) for axis in op.integers("dimensions")}
    layout = native(form, 0 if -2 in counted else None, 0 if -1 in counted else None)
    message = "an iota is replicated along each dimension that it does not count"
    return fixed("iota.layout", message, Plan((), layout, Work(compute=layout.vregs(form.shape))))


@rule(*names("tpu", "create_mask create_subelement_mask"), "vector.create_mask")
@rule("vector.constant_mask")
def create_mask(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    return fixed("mask.tiles", "a mask made from bounds is tile-aligned", all_native(op, forms))


@rule(*names("tpu", "load store shuffled_load shuffled_store all_reduce bitcast_vreg mask_cast"))
@rule(*names("tpu", "broadcast_in_sublanes pack_subelements unpack_subelements pack_vmsk"))
@rule("tpu.sublane_shuffle")
def register_level(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    message = "this op names one register's sublanes and lanes, so its vectors are unshifted"
    return fixed("register.whole", message, all_native(op, forms))


def as_they_arrive(layouts: tuple[Layout, ...]) -> Plan:
    return Plan(layouts, None)


@rule("tpu.log", "vector.print")
def log(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    return Transfer("log.layout", "any layout can be printed", relation(as_they_arrive))
