"""Routes that take a module: as JSON, or as the body itself with the rest in the query string."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from fastapi import Request as HttpRequest
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from ...encoders.triton.releases import lowering_setup
from ..calls import Call, Verb
from ..errors import invalid
from ..requests import request_of
from ..schemas import Options, Request
from .bodies import is_json

_QUERY_FIELDS = ("target", "dialect", "name")
_LIST_SEPARATORS = {"force": ";", "set_aside": ","}
_lowering_setup = cache(lowering_setup)


def forbids_storing(options: Mapping[str, Any]) -> bool:
    """Whatever is wrong with the other options. A `cache` that cannot be read may mean no."""
    try:
        return not Options(cache=options.get("cache", True)).cache
    except ValidationError:
        return True


def _query_options(query: QueryParams) -> dict[str, str]:
    """A list may come in several parts. Of anything else, the last prevails."""
    lists = {name: mark.join(query.getlist(name)) for name, mark in _LIST_SEPARATORS.items()}
    return {name: lists.get(name, value) for name, value in query.items()}


def _read_request(body: bytes, http: HttpRequest) -> Request:
    options = _query_options(http.query_params)
    fields = {name: options.pop(name) for name in _QUERY_FIELDS if name in options}
    if not is_json(http.headers):
        return request_of(body, options=options, **fields)
    request = Request.model_validate_json(body)
    if not fields and not options:
        return request
    options = request.options.model_dump(exclude_unset=True) | options
    return Request.model_validate({**dict(request), **fields, "options": options})


def call_of(verb: Verb, request: Request, http: HttpRequest) -> Call:
    """Under the server's settings, for the owner of the request's token."""
    return Call.of(verb, request, http.app.state.settings, http.state.owner, _lowering_setup())


async def read_call(verb: Verb, http: HttpRequest) -> Call:
    """With a JSON body, what the query string says prevails."""
    try:
        request = _read_request(await http.body(), http)
    except ValidationError as error:
        raise invalid(error.errors()) from None
    http.state.name, http.state.unstored = request.name, not request.options.cache
    return call_of(verb, request, http)


def module_body() -> dict[str, Any]:
    """The `openapi_extra` of a route that uses `read_call`."""
    schema = Request.model_json_schema(ref_template="#/components/schemas/{model}")
    described = {name: schema["properties"][name] for name in _QUERY_FIELDS}
    described |= schema["$defs"][Options.__name__]["properties"]
    parameters = []
    for name, field in described.items():
        # A query has no null, and spells a list as one string.
        plain = next(kind for kind in field.get("anyOf", [field]) if kind.get("type") != "null")
        plain = {"type": "string"} if plain.get("type") == "array" else plain
        description = field.get("description", "")
        parameters.append(
            {"name": name, "in": "query", "description": description, "schema": plain}
        )
    module = {"schema": {"type": "string", "format": "binary", "description": "Text or bytecode."}}
    content = {
        "application/json": {"schema": {"$ref": "#/components/schemas/Request"}},
        "application/octet-stream": module,
        "text/plain": module,
    }
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}
