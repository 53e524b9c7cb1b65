"""Reductions, scans and other exchanges, mostly on a cluster of blocks."""

from .draft import dtype


def exchange(draft, kind, shape):
    """Of a tile that it loads, and then stores."""
    tile = draft.loaded(kind, shape, draft.maybe_open(draft.blocked(shape)))
    axis, rank = draft.random.randrange(len(shape)), len(shape)
    way = draft.pick("copy", "sum", "sum", "scan", "scan", "convert", "stage", "turn", "gather")
    draft.imports.append("from triton.language.standard import _sum_combine as combine")
    if way == "sum":
        total = draft.define(f"gl.reduce({tile}, {axis}, combine)")
        if rank > 1 and draft.chance(0.5):
            tile, shape = total, (*shape[:axis], *shape[axis + 1 :])
        else:
            tile = draft.define(
                f"{tile} - " + (f"gl.expand_dims({total}, {axis})", total)[rank < 2]
            )
    elif way == "scan":
        tile = draft.define(f"gl.associative_scan({tile}, {axis}, combine)")
    elif way == "convert":
        tile = draft.define(f"gl.convert_layout({tile}, {draft.maybe_open(draft.blocked(shape))})")
    elif way == "stage":
        order, cluster = list(reversed(range(rank))), draft.cluster(rank)
        shared = f"gl.SwizzledSharedLayout(1, 1, 1, {order}{cluster})"
        buffer = f"gl.allocate_shared_memory({dtype(kind)}, {list(shape)}, {shared}, {tile})"
        read = draft.blocked(shape, draft.pick(cluster, cluster, None))
        tile = draft.define(f"{draft.define(buffer)}.load({draft.maybe_open(read)})")
    elif way == "turn":
        tile, shape = (
            draft.define(f"gl.permute({tile}, {list(reversed(range(rank)))})"),
            shape[::-1],
        )
        if draft.chance(0.5) and rank > 1:
            shape = (shape[0] * shape[1], *shape[2:])
            tile = draft.define(f"gl.reshape({tile}, {list(shape)})")
    elif way == "gather":
        tile = draft.define(f"gl.gather({tile}, {tile}.to(gl.int32) & {shape[axis] - 1}, {axis})")
    draft.store(tile, kind, shape)


def any_shape(draft):
    rank = draft.pick(1, 2, 2, 2, 3)
    sizes = {1: (2, 64, 256, 1024), 2: (1, 4, 16, 32, 64), 3: (2, 4, 16)}[rank]
    return tuple(draft.pick(*sizes) for _ in range(rank))


def cluster(draft):
    draft.launch("sm_90", "sm_90", "sm_100", "sm_100", blocks=(2, 2, 4))
    exchange(draft, draft.pick("fp32", "fp32", "i32"), any_shape(draft))


FAMILIES = (cluster,)
