from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic_core import PydanticSerializationError

from ....encoders.errors import InputError
from ...reports import Tuning

router = APIRouter(prefix="/v1/tunings")

Key = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]


@router.get("/{key}")
def get_tuning(http: Request, key: Key) -> Tuning:
    """Which form of a kernel won on a GPU, as a client with this token reported."""
    tuning: Tuning | None = http.app.state.store.tunings.get(http.state.owner, key)
    if tuning is None:
        raise InputError("not_found", "no client has reported a tuning under this key")
    return tuning


@router.put("/{key}", status_code=204)
def put_tuning(http: Request, key: Key, tuning: Tuning) -> None:
    """It names one of the solver's own answers by its place, and can hold no module."""
    try:
        http.app.state.store.tunings.put(http.state.owner, key, tuning)
    except PydanticSerializationError:
        raise InputError("bad_encoding", "the tuning is not valid Unicode") from None
