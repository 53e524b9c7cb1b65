from typing import cast

from fastapi import APIRouter, Request, Response

from ...algebra.limits import check_swizzle
from ...algebra.schemas import SwizzleRequest
from ...pictures.schemas import Overlay, PictureRequest, ValuePicture
from ..waiting import in_worker
from .solves import call_again

router = APIRouter()


@router.post("/v1/solves/{solve_id}/picture", response_model=ValuePicture)
async def picture(http: Request, solve_id: str, asked: PictureRequest) -> Response:
    """Who holds each element of a value, and its loads and stores over shared memory's banks."""
    changes = {name: getattr(asked.options, name) for name in asked.options.model_fields_set}
    call = await call_again(http, solve_id, **changes)
    drawn = await in_worker(http, ".pictures.drawing:draw", call, asked, timeout_s=call.timeout_s)
    return Response(drawn, media_type="application/json")


@router.post("/v1/swizzle/picture")
async def swizzle_picture(http: Request, asked: SwizzleRequest) -> list[Overlay]:
    """For each access of a swizzle request, writes first, its lanes over the banks."""
    check_swizzle(asked)
    timeout_s = min(asked.timeout_s, http.app.state.settings.timeout_s)
    asked = asked.model_copy(update={"timeout_s": timeout_s})
    drawn = in_worker(http, ".pictures.swizzles:draw", asked, timeout_s=timeout_s)
    return cast(list[Overlay], await drawn)
