import asyncio

from fastapi import APIRouter, Request, Response

from ..calls import Call
from ..pictures.schemas import PictureRequest, ValuePicture

router = APIRouter()


@router.post("/v1/solves/{solve_id}/picture", response_model=ValuePicture)
async def picture(http: Request, solve_id: str, asked: PictureRequest) -> Response:
    """Who holds each element of a value, and its loads and stores over shared memory's banks."""
    state, owner = http.app.state, http.state.owner
    stored = await asyncio.to_thread(state.dispatcher.history.get, owner, solve_id)
    changes = {name: getattr(asked.options, name) for name in asked.options.model_fields_set}
    options = stored.request.options.model_copy(update=changes)
    request = stored.request.model_copy(update={"options": options})
    call = Call.of(stored.summary.verb, request, state.settings, owner)
    drawn = await state.workers.run(".pictures.drawing:draw", call, asked, timeout_s=call.timeout_s)
    return Response(drawn, media_type="application/json")
