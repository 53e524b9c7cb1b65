"""Spellings of `index // run`, and near misses, whose results do not repeat in aligned runs."""

from typing import NamedTuple

SLACK = 48
"""A near miss strays from the true quotient by less than this, to either side."""


class Quotient(NamedTuple):
    text: str
    """With `{0}` for the index."""
    run: int
    strays: bool = False

    def __call__(self, index):
        return self.text.format(index)


def _near_miss(sketch, run, divisor):
    def offset(*values):
        return sketch.argument("offset", sketch.pick(*values))

    spellings = [
        lambda: f"(({{0}} + 1) // {divisor})",
        lambda: f"(({{0}} - {sketch.pick(1, 2, 8, 16)}) // {divisor})",
        lambda: f"(({{0}} + {offset(3, 5, 7, 2, 4, 16)}) // {divisor})",
        lambda: f"(({{0}} + {offset(-1, -3, -2, -8, -16, -32)}) // {divisor})",
        lambda: f"(({{0}} + 2 * {offset(-1, -4, -8, 3)}) // {divisor})",
        lambda: f"(({{0}} + {offset(-16, -3, 5, 16)}) >> {(run - 1).bit_length()})",
        lambda: f"({{0}} // {divisor} + {{0}} % 2)",
        lambda: f"(({{0}} ^ {sketch.pick(1, 2, 5)}) // {divisor})",
        lambda: f"({{0}} // {divisor} + ({{0}} == {sketch.pick(3, 14, 21)}))",
        lambda: f"({{0}} % {sketch.pick(4, 8, 16)})",
    ]
    return sketch.pick(*spellings)()


def quotient(sketch, run, at_run_time=0.0):
    if run == 1:
        return Quotient("{0}", 1)
    divisor = sketch.number("run", run, at_run_time)
    if sketch.oddly(0.3):
        return Quotient(_near_miss(sketch, run, divisor), run, strays=True)
    spellings = {f"({{0}} // {divisor})": 6, f"(({{0}} - {{0}} % {divisor}) // {divisor})": 1}
    if divisor.isdigit() and run.bit_count() == 1:
        spellings[f"({{0}} >> {run.bit_length() - 1})"] = 2
    return Quotient(sketch.weighted(spellings), run)
