"""What stays within one block of a cluster. Few of Triton's lowerings reach another's memory."""

from ....solver.problem import Relation, Variable, relation
from ...ir.graph import Op
from ..attributes import Layout
from ..clusters import block_columns, root, same_blocks
from ..layouts import Shape, axis_mask, blocks_along, cluster, is_not_blocked
from ..model import Model

_ONE_BLOCK = "launch the kernel with num_ctas=1"


def _require(
    op: Op,
    m: Model,
    variable: Variable,
    rule: str,
    message: str,
    holds: Relation,
    wrong: bool = False,
) -> None:
    m.require(op, variable, holds, rule, message, miscompiles=wrong)
    if not m.gluon:
        m.remedy(op, rule, _ONE_BLOCK)


def _keeps_axis(layout: Layout, shape: Shape, axis: int) -> bool:
    return not any(column & axis_mask(shape, axis) for column in block_columns(layout, shape))


def _spells_no_split(layout: Layout, shape: Shape, axis: int) -> bool:
    """Even of an axis that has one element."""
    is_plain = layout is root(layout) and cluster(layout)
    return (
        blocks_along(cluster(layout), axis) == 1 if is_plain else _keeps_axis(layout, shape, axis)
    )


def _is_whole(layout: Layout, shape: Shape) -> bool:
    return not any(block_columns(layout, shape))


def require_one_block(op: Op, m: Model, variable: Variable, axis: int) -> None:
    """For a reduction, a scan or a gather along `axis`."""
    if m.blocks == 1:
        return
    shape, release, kind = m.subjects[variable].value.type.shape, m.release, op.name[3:]
    across = f"Triton {release.name} cannot {kind} along axis {axis} across a cluster's blocks"
    if kind == "gather":
        # Each block would pick from its own part.
        _require(
            op, m, variable, "cluster.gather", across, relation(_keeps_axis, shape, axis), True
        )
    elif kind == "scan" and release.scans_in_blocks:
        _require(op, m, variable, "cluster.scan", across, relation(_keeps_axis, shape, axis))
    elif kind == "scan":
        # It counts a thread's elements as if one block had them all, and aborts or skips some.
        message = f"Triton {release.name} scans no tensor that a cluster's blocks split"
        _require(op, m, variable, "cluster.scan", message, relation(_is_whole, shape), True)
    elif not release.reduces_between_blocks:
        require_sliceable(op, m, variable)
        _require(op, m, variable, "cluster.reduce", across, relation(_spells_no_split, shape, axis))


def require_splittable(op: Op, m: Model, variable: Variable) -> None:
    if m.blocks > 1 and not m.release.splits_on_clusters:
        message = (
            f"on a cluster, Triton {m.release.name} neither splits nor joins in a blocked layout"
        )
        _require(op, m, variable, "cluster.split", message, relation(is_not_blocked))


def _has_whole_runs(layout: Layout) -> bool:
    """Whether blocks take the highest bits of each axis that they split."""
    parent = root(layout)
    inside = [basis for level in ("register", "lane", "warp") for basis in parent.get(level, ())]
    return not any(
        0 < step < basis[axis]
        for block in parent.get("block", ())
        for axis, step in enumerate(block)
        for basis in inside
    )


def require_sliceable(op: Op, m: Model, variable: Variable) -> None:
    """Of the tensor that has the axis which an op adds or takes away."""
    if m.gluon and m.blocks > 1 and not m.release.interleaves_blocks:
        message = f"Triton {m.release.name} needs each block's part of an axis to be one run"
        _require(op, m, variable, "cluster.runs", message, relation(_has_whole_runs))
        m.remedy(op, "cluster.runs", "split only the outermost of the axes that a reshape merges")


def require_own_buffer(op: Op, m: Model, scope: tuple[Variable, Variable], shape: Shape) -> None:
    """Of registers, and the buffer that they are read from or written to."""
    if m.blocks > 1 and (not m.release.moves_between_blocks or m.stated[scope[0]].is_auto):
        message = "a block reads and writes only its own part of a buffer: they need one cga_layout"
        m.require(op, scope, relation(same_blocks, shape), "cluster.buffer", message)
