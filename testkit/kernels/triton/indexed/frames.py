"""The shapes of tensors and, in Gluon, their layouts."""

from math import prod
from typing import NamedTuple

AUTO = "tl.AutoLayout()"


class Frame(NamedTuple):
    """What tensors have in common that can meet in an elementwise op."""

    shape: tuple[int, ...]
    layout: str | None = None

    @property
    def axes(self):
        return range(len(self.shape))

    @property
    def argument(self):
        """The last one of a function that makes a tensor."""
        return f", {self.layout}" if self.layout else ""

    @property
    def written(self):
        return self.layout not in (None, AUTO)

    def keeping(self, *axes):
        if not axes:
            return SCALAR
        layout = self.layout
        for axis in reversed(self.axes):
            if self.written and axis not in axes:
                layout = f"tl.SliceLayout({axis}, {layout})"
        return Frame(tuple(self.shape[axis] for axis in axes), layout)

    def others(self, axis):
        return [other for other in self.axes if other != axis]

    def subscript(self, *axes):
        """It takes a tensor of `keeping(*axes)` back to this rank."""
        return f"[{', '.join(':' if axis in axes else 'None' for axis in self.axes)}]"


SCALAR = Frame(())


def factors(draft, count, rank, room=None):
    """Powers of two, one for each axis, whose product is `count`. They mostly stay in `room`."""
    sizes = [1] * rank
    while prod(sizes) < count:
        fitting = [axis for axis in range(rank) if room and sizes[axis] < room[axis]]
        sizes[draft.pick(*(fitting if fitting and draft.chance(0.9) else range(rank)))] *= 2
    return sizes


def order(draft, rank):
    return draft.random.sample(range(rank), rank)


def fits(draft, shape):
    return len(shape) <= 3 and prod(shape) <= min(16 * 32 * draft.warps, 4096)


def tile(draft):
    """Mostly a matrix with long rows, and at times smaller than the block."""
    if draft.plain:
        count = min(draft.pick(128, 256, 256, 512) * draft.warps, 2048)
        columns = min(draft.pick(16, 32, 64, 64, 128, 128, 256), count // 4)
        return count // columns, columns
    count = min(draft.pick(8, 16, 32, 64, 128, 128, 128, 256, 256, 256, 512) * draft.warps, 2048)
    rank = draft.pick(1, 2, 2, 2, 2, 2, 3)
    if rank == 1:
        return (count,)
    columns = min(
        draft.pick(2, 4, 8, 16, 16, 32, 32, 64, 64, 128, 256), count // draft.pick(2, 4, 4)
    )
    return (*factors(draft, count // columns, rank - 1), columns)


def blocked(draft, shape):
    rank, room, fields = len(shape), list(shape), []
    for count in (draft.pick(1, 2, 4, 4, 8), 32, draft.warps):
        fields.append(sizes := factors(draft, count, rank, room))
        room = [left // size for left, size in zip(room, sizes, strict=True)]
    if draft.chance(0.5):
        fields[0] = [1] * (rank - 1) + [min(prod(fields[0]), shape[-1])]
    axes = order(draft, rank) if draft.chance(0.4) else list(reversed(range(rank)))
    return f"tl.BlockedLayout{(*fields, axes)}"


def _sliced(draft, shape):
    axis = draft.random.randint(0, len(shape))
    parent = blocked(draft, (*shape[:axis], draft.pick(1, 2), *shape[axis:]))
    return f"tl.SliceLayout({axis}, {parent})"


def _linear(draft, shape):
    """The bits of the coordinates, nearly in order, dealt to registers, lanes and warps."""
    axes, warps = range(len(shape)), draft.warps.bit_length() - 1
    bases = [
        [1 << bit if other == axis else 0 for other in axes]
        for axis in reversed(axes)
        for bit in range(shape[axis].bit_length() - 1)
    ]
    run = min(draft.pick(0, 1, 2, 3), len(bases))
    registers, rest = bases[:run], bases[run:]
    rest += [[0] * len(shape)] * (5 + warps - len(rest))
    for _ in range(draft.pick(0, 1, 2, 8)):
        i, j = draft.random.sample(range(len(rest)), 2)
        rest[i], rest[j] = rest[j], rest[i]
    fields = registers + rest[5 + warps :], rest[:5], rest[5 : 5 + warps], [], list(shape)
    return f"tl.DistributedLinearLayout{fields}"


def named(draft, layout):
    draft.run(f"{(name := draft.name().upper())}: tl.constexpr = {layout}")
    return name


def written(draft, shape, kind=None):
    """The name of a new layout."""
    return named(
        draft, (kind or draft.pick(blocked, blocked, blocked, _sliced, _linear))(draft, shape)
    )


def new_frame(draft, shape):
    if not draft.gluon:
        return Frame(shape)
    writes = draft.style == "written" or (draft.style == "mixed" and draft.chance(0.5))
    return Frame(shape, written(draft, shape) if writes else AUTO)


def anchor(draft, frame, value):
    """Gives stock's inference a layout to start from, unless the kernel leaves all open."""
    if frame.layout == AUTO and draft.style != "open":
        draft.run(f"tl.set_auto_layout({value}, {written(draft, frame.shape)})")
