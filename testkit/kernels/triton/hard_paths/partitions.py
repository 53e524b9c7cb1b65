"""Worker partitions, each with its own number of warps."""

from .clusters import any_shape, exchange


def partitions(draft):
    draft.launch(*["sm_90", "sm_100"] * 5, "sm_80", warps=(4, 4, 8), blocks=(1, 1, 2))
    warps = [draft.warps, *(draft.pick(1, 1, 2, 4, 8) for _ in range(draft.pick(1, 2, 2)))]
    shapes = any_shape(draft), any_shape(draft)
    for number, count in enumerate(warps):
        with draft.function(f"part{number}", count):
            exchange(draft, "fp32", draft.pick(*shapes))
    parts = ", ".join(f"(part{number}, POINTERS)" for number in range(len(warps)))
    draft.line(f"gl.warp_specialize([{parts}], {warps[1:]}, {[80] * len(warps[1:])})")


FAMILIES = (partitions,)
