"""What a release offers to programs, one line each: `python -m testkit.harness.surface`."""

import inspect
import pkgutil
from importlib import import_module

import httpx
import typer
from pydantic import BaseModel

from testkit.harness.servers import serving

LISTING = (
    "clients clients.errors clients.gluon solver.layouts.cute solver.layouts.swizzle service.engine"
)
WHOLE = (
    "service.schemas clients.mosaic_gpu clients.mosaic_tpu clients.triton solver.layouts.linear "
    "solver.layouts.convert solver.layouts.distributed solver.layouts.banks"
)


def _parameters(path, function):
    """With its position, where it can be given by position."""
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        yield f"{path}({each.name})"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{path}({each.name} at {at})"


def _offered(path, value):
    yield path
    if inspect.isfunction(value):
        yield from _parameters(path, value)
    elif inspect.isclass(value):
        if issubclass(value, BaseModel):
            yield from (f"{path}.{name}" for name in value.model_fields)
        for name, member in inspect.getmembers(value):
            function = getattr(member, "fget", getattr(member, "__func__", member))
            is_ours = str(getattr(function, "__module__", "")).startswith("tilesat")
            if is_ours and (name == "__init__" or not name.startswith("_")):
                yield from _offered(f"{path}.{name}", function)


def python_names():
    for short in f"{LISTING} {WHOLE}".split():
        module = import_module(f"tilesat.{short}")
        names = getattr(module, "__all__", None) or [
            name
            for name, value in vars(module).items()
            if str(getattr(value, "__module__", "")).startswith(module.__name__) and name[0] != "_"
        ]
        for name in names:
            yield from _offered(f"{short}.{name}", getattr(module, name))


def flags():
    app = pkgutil.resolve_name("tilesat.clients.cli:create_app")()
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            yield from (f"{name} {flag}" for flag in parameter.opts + parameter.secondary_opts)
    settings = pkgutil.resolve_name("tilesat.service.settings:Settings")
    yield from (f"TILESAT_{name.upper()}" for name in settings.model_fields)


def routes(url):
    for path, methods in httpx.get(f"{url}/openapi.json").json()["paths"].items():
        for method, route in methods.items():
            yield f"{method} {path}"
            yield from (f"{method} {path} {each['name']}" for each in route.get("parameters", ()))
    for line in httpx.get(f"{url}/metrics").text.splitlines():
        if line.startswith("# TYPE tilesat") and "_created" not in line:
            yield line.removeprefix("# TYPE ")


def surface(url):
    return {*python_names(), *flags(), *routes(url)}


if __name__ == "__main__":
    with serving("--workers", "1") as served:
        print("\n".join(sorted(surface(served))))
