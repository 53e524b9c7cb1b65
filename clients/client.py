"""The Client: HTTP when given a URL, and otherwise the engine in this process."""

import os
from typing import Any

from ..encoders.dialects import Dialect
from ..encoders.errors import InputError, Location
from ..service.schemas import Options, Request, Result
from .errors import LayoutConflict, NoAnswer

_NO_ANSWER_CODES = ("timeout", "out_of_memory")


class Client:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = url or os.environ.get("TILESAT_URL") or None
        self._token = token or os.environ.get("TILESAT_TOKEN")
        self._http: Any = None

    def solve(
        self,
        module: str | bytes,
        target: str | None = None,
        *,
        dialect: Dialect | None = None,
        name: str = "<module>",
        **options: Any,
    ) -> Result:
        """Raises LayoutConflict on `unsat`, InputError on bad input, NoAnswer without a result."""
        request = Request.of(
            module, target=target, dialect=dialect, name=name, options=Options(**options)
        )
        result = self._ask("solve", request)
        if result.status == "unsat":
            raise LayoutConflict(result)
        return result

    def _ask(self, verb: str, request: Request) -> Result:
        if self.url is None:
            from ..service import engine

            result: Result = getattr(engine, verb)(request)
            return result
        import httpx

        if self._http is None:
            headers = {"authorization": f"Bearer {self._token}"} if self._token else {}
            self._http = httpx.Client(base_url=self.url, headers=headers)
        try:
            response = self._http.post(
                f"/v1/{verb}",
                content=request.model_dump_json(),
                headers={"content-type": "application/json"},
                timeout=(request.options.timeout_s or 30) + 10,
            )
        except httpx.HTTPError as error:
            raise NoAnswer(f"no answer from {self.url}: {error}") from error
        if response.is_success:
            return Result.model_validate_json(response.content)
        if response.status_code not in (413, 422) or response.json()["code"] in _NO_ANSWER_CODES:
            raise NoAnswer(f"{self.url} answered {response.status_code}: {response.text[:500]}")
        problem = response.json()
        location = Location(**problem["location"]) if "location" in problem else None
        raise InputError(problem["code"], problem["detail"], location)
