"""Splits, joins and 4-bit unpacking, whose layouts Triton's front end wants to know."""

from .draft import dtype


def pairs(draft):
    draft.launch("sm_80", "sm_90", "sm_100", "gfx950", blocks=(1, 1, 1, 2))
    shape = [draft.pick(1, 8, 32, 64) for _ in range(draft.pick(1, 2, 2))]
    way, axis = draft.pick("split", "halve", "unpack"), draft.random.randrange(len(shape))
    if way == "unpack":
        kind = draft.pick("fp16", "bf16")
        packed = draft.loaded("u8", shape, draft.maybe_open(draft.blocked(shape)))
        result = draft.define(f"gl.fp4_to_fp({packed}, {dtype(kind)}, {axis})")
        shape[axis] *= 2
        return draft.store(result, kind, shape)
    whole = [*shape, 2] if way == "split" else [*shape[:-1], 2 * shape[-1]]
    layout = draft.blocked(whole)
    if way == "split" and draft.chance(0.8):
        layout = draft.paired(shape)
    tile = draft.loaded("fp16", whole, draft.maybe_open(layout))
    tile += f".reshape({[*shape, 2]})" * (way == "halve")
    draft.line(f"even, odd = {draft.pick(f'gl.split({tile})', f'{tile}.split()')}")
    if draft.chance(0.5):
        return draft.store(draft.pick("even * odd", "odd"), "fp16", shape)
    return draft.store("gl.join(odd, even)", "fp16", [*shape, 2])


FAMILIES = (pairs,)
