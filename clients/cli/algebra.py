import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import InputError, NoAnswer
from . import EXIT_UNSAT
from .arguments import Json, write_whole

if TYPE_CHECKING:
    from ...service.algebra.schemas import Picture, SwizzleResult, Traffic

Svg = Annotated[
    Path | None,
    typer.Option("--svg", metavar="FILE", help="Write the picture as SVG; - prints it."),
]
_STDIN_BYTES = 1 << 16
"""Enough to tell that an expression is too long."""


def _drawing(picture: "Picture") -> str:
    from ...solver.layouts.pictures import PALETTE, Grid, as_text

    def paint(text: str, colour: int) -> str:
        red, green, blue = bytes.fromhex(PALETTE[colour][1:])
        return typer.style(text, fg="black", bg=(red, green, blue))

    grid = Grid(**picture.model_dump(exclude={"svg"}))
    if not sys.stdout.isatty():
        return as_text(grid, sys.maxsize)
    return as_text(grid, shutil.get_terminal_size().columns, paint)


def _deliver(lines: list[str], picture: "Picture | None", svg: Path | None) -> None:
    if svg is not None:
        if picture is None:
            raise InputError("bad_request", "the value is no layout, so it has no picture")
        write_whole(svg, picture.svg)
    typer.echo("\n".join(lines), err=str(svg) == "-")


def layout(
    expression: Annotated[str, typer.Argument(help="Such as '(4,8):(8,1)'; - is standard input.")],
    svg: Svg = None,
    draw: Annotated[bool, typer.Option(help="Draw the layout under its notation.")] = True,
    json: Json = False,
) -> None:
    """Evaluate an expression over CuTe's or linear layouts, and draw the result.

    Example: tilesat layout "composition((10,2):(16,4), (3,4):(1,5))"
    """
    from ...service.algebra import answers
    from ...service.algebra.schemas import LayoutRequest

    if expression == "-":
        expression = sys.stdin.buffer.read(_STDIN_BYTES).decode("utf-8-sig", errors="replace")
    result = answers.layout(LayoutRequest(expression=expression))
    lines = [result.model_dump_json() if json else result.text]
    if result.picture and draw and not json and svg is None:
        lines += ["", _drawing(result.picture)]
    _deliver(lines, result.picture, svg)


def _numbers(text: str, example: str) -> list[int]:
    numbers = re.split(r"\s*[xX,]\s*", text.strip(" ()[],"))
    if not all(re.fullmatch("[0-9]{1,30}", number) for number in numbers):
        raise InputError("bad_request", f"expected numbers as in {example}, found {text[:40]!r}")
    return [int(number) for number in numbers]


def _report(result: "SwizzleResult") -> list[str]:
    def traffic(each: "Traffic") -> list[str]:
        return [str(each.vector), str(each.wavefronts), str(each.conflicts)]

    table = [
        [
            "access",
            "before: vector",
            "wavefronts",
            "conflicts",
            "after: vector",
            "wavefronts",
            "conflicts",
        ]
    ]
    for report in result.accesses:
        name = f"{'write' if report.store else 'read'} {report.access}"
        name = name if len(name) <= 32 else name[:29] + "..."
        table.append([name, *traffic(report.before), *traffic(report.after)])
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    verdict = f"the fewest of any {result.family} layout"
    if result.status != "optimal":
        verdict = f"time ran out; no {result.family} layout takes under {result.lower_bound}"
    notes = list(result.notes)
    pallas = result.pallas or (notes.pop(0) if result.banks == "nvidia" else "not on this target")
    return [
        f"CuTe      {result.cute}",
        f"CuTe C++  {result.cute_cpp}",
        f"Gluon     {result.gluon}",
        f"Pallas    {pallas}",
        *notes,
        "",
        *("  ".join([name.ljust(first), *map(str.rjust, row, widths)]) for name, *row in table),
        "",
        f"{result.wavefronts_before} -> {result.wavefronts} wavefronts on {result.banks} banks "
        f"({verdict}), in {result.bytes} bytes",
    ]


def swizzle(
    tile: Annotated[str, typer.Argument(help="Its shape, such as 128x64.")],
    dtype: Annotated[str, typer.Option(help="Such as bf16, f32 or i8, or its bits.")] = "f16",
    write: Annotated[
        list[str] | None, typer.Option("-w", "--write", metavar="ACCESS", help="One a writer.")
    ] = None,
    read: Annotated[
        list[str] | None, typer.Option("-r", "--read", metavar="ACCESS", help="One a reader.")
    ] = None,
    family: Annotated[
        str, typer.Option(help="linear (any map), tma, wgmma, triton, cute or padding.")
    ] = "linear",
    target: Annotated[str, typer.Option(help="Such as sm_90a, gfx942 or gfx1100.")] = "sm_90a",
    order: Annotated[str | None, typer.Option(help="The axes, fastest first: 1,0.")] = None,
    warps: Annotated[int, typer.Option(help="Of the accesses that are given by name.")] = 4,
    before: Annotated[
        str | None, typer.Option(metavar="LAYOUT", help="A CuTe layout to compare with.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="S", help="Seconds for the search.")] = 10,
    svg: Svg = None,
    draw: Annotated[bool, typer.Option(help="Draw the bank of each element.")] = False,
    json: Json = False,
) -> None:
    """Find the layout of a shared tile that takes its accesses the fewest wavefronts.

    An ACCESS is rows, columns, rows(VECTOR), columns(VECTOR), ldmatrix, wgmma, blocked(...),
    linear(...) or a CuTe thread-value layout.

    Example: tilesat swizzle 128x64 --dtype f16 --write rows --read ldmatrix
    """
    from ...service.algebra import answers
    from ...service.algebra.schemas import SwizzleRequest

    request = SwizzleRequest.model_validate(
        {
            "shape": _numbers(tile, "128x64"),
            "dtype": dtype,
            "writes": write or [],
            "reads": read or [],
            "family": family.lower(),
            "target": target,
            "order": order and _numbers(order, "1,0"),
            "warps": warps,
            "before": before,
            "timeout_s": timeout,
        }
    )
    try:
        result = answers.swizzle(request)
    except InputError as error:
        if error.code == "timeout":
            raise NoAnswer(error.detail) from None
        if error.code != "no_layout":
            raise
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(EXIT_UNSAT) from None
    lines = [result.model_dump_json()] if json else _report(result)
    if draw and not json:
        lines += ["", _drawing(result.picture)]
    _deliver(lines, result.picture, svg)


def register(app: typer.Typer) -> None:
    app.command()(layout)
    app.command()(swizzle)
