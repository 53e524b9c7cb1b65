"""What ops and relayouts cost: vector registers moved, by kind."""

from collections.abc import Hashable

from .candidates import Menu, can_pin
from .layouts import MINOR, Form, Layout, Shape
from .relayouts import relayout
from .targets import SUBLANE_GATHER_GENERATION, Chip, Work


def op_work(key: Hashable, menu: Menu) -> Work:
    choice = menu.choices.get(key)
    return choice.work if choice else Work()


def flat_work(_: Hashable, work: Work) -> Work:
    return work


def can_convert(source: Layout, target: Layout, form: Form, adapts: bool, chip: Chip) -> bool:
    """A pin gives a mask 32 bits. Only an op that `adapts` masks to its own width takes others."""
    to_lanes = source.implicit & ~target.implicit & MINOR and not source.is_splat
    if to_lanes and chip.generation < SUBLANE_GATHER_GENERATION:
        return False
    return can_pin(source, target, form) and (adapts or not form.is_mask or target.bits == 32)


def relayout_work(
    source: Layout,
    target: Layout,
    form: Form,
    distinct: Shape,
    adapts: bool,
    chip: Chip,
    stocks: tuple[tuple[Layout, Layout], ...],
) -> Work | None:
    """`stocks` are relayouts that libtpu makes by itself, and that no pin could.

    `distinct` is the shape before any broadcast: registers that are only copies move once.
    """
    if not (source.fits(form) and target.fits(form)):
        return None
    if can_convert(source, target, form, adapts, chip) or (source, target) in stocks:
        leading = len(form.shape) - source.rank
        moved = form._replace(shape=distinct[:leading] + form.shape[leading:])
        return relayout(source, target, moved)
    return None
