from typing import Annotated

import typer


def serve(
    host: str = "127.0.0.1",
    port: int = 8471,
    workers: Annotated[int | None, typer.Option(min=1, help="Solver processes.")] = None,
) -> None:
    """Serve the REST API."""
    import uvicorn

    from ...service.api import create_app
    from ...service.settings import Settings

    settings = Settings() if workers is None else Settings(workers=workers)
    uvicorn.run(create_app(settings), host=host, port=port)


def register(app: typer.Typer) -> None:
    app.command()(serve)
