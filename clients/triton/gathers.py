"""Triton's pass that lays gathers out fails on small ones, before the solver is asked."""

from typing import Any

GATHER = "tt.gather"


def as_laid_out(module: Any) -> Any:
    """The pass leaves alone a gather that has this mark, and the solver then does its work."""
    from triton._C.libtriton import ir

    mark = ir.builder(module.context).get_unit_attr()

    def visit(op: Any) -> None:
        if op.get_name() == GATHER:
            op.get_result(0).set_attr("efficient_layout", mark)

    module.walk(visit)
    return module
