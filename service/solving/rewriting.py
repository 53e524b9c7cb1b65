"""The verb `rewrite`, which comes before a kernel has layouts."""

from ...encoders import dialects
from ...encoders.errors import InputError
from ...encoders.ir.source import Limits, read_source
from ..schemas import Request, Result, Warning


def rewritten(request: Request, limits: Limits) -> Result:
    from ...encoders.triton.loading import rewrite

    source = read_source(request.content, limits)
    is_triton = (request.dialect or dialects.detect(source)) == "triton"
    if not (is_triton and isinstance(source, str)) or dialects.is_ttgir(source):
        raise InputError("bad_request", "rewrite takes a Triton kernel's TTIR, before its layouts")
    made = rewrite.rewritten(source, request.name, request.target, limits, request.options.bitwise)
    notes = [Warning(code="loaded_once", message=text, location=at) for text, at in made.notes]
    return Result(
        id=request.id,
        status="valid",
        dialect="triton",
        target=made.target,
        module=made.module,
        warnings=notes,
        stats={"z3_calls": made.questions},
    )
