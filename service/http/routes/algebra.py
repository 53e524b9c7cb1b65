from typing import cast

from fastapi import APIRouter, Request

from ...algebra.limits import check_layout, check_swizzle
from ...algebra.schemas import LayoutRequest, LayoutResult, SwizzleRequest, SwizzleResult
from ..waiting import in_worker

router = APIRouter()

_LAYOUT_TIMEOUT_S = 10.0


@router.post("/v1/layout")
async def layout(request: LayoutRequest, http: Request) -> LayoutResult:
    """Evaluates an expression over CuTe's or linear layouts, and draws the result."""
    check_layout(request)
    answer = in_worker(http, ".algebra.answers:layout", request, timeout_s=_LAYOUT_TIMEOUT_S)
    return cast(LayoutResult, await answer)


@router.post("/v1/swizzle")
async def swizzle(request: SwizzleRequest, http: Request) -> SwizzleResult:
    """Finds the layout of a shared tile that takes its accesses the fewest wavefronts."""
    check_swizzle(request)
    timeout_s = min(request.timeout_s, http.app.state.settings.timeout_s)
    request = request.model_copy(update={"timeout_s": timeout_s})
    answer = in_worker(http, ".algebra.answers:swizzle", request, timeout_s=timeout_s)
    return cast(SwizzleResult, await answer)
