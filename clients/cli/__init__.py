"""The `tilesat` command. Each file here with a `register(app)` adds its subcommands."""

import pkgutil
import sys
import warnings
from importlib import import_module

import typer
from pydantic import ValidationError

from ...service.errors import invalid
from ..errors import InputError, NoAnswer

EXIT_UNSAT, EXIT_BAD_INPUT, EXIT_NO_ANSWER = 1, 2, 3


def create_app() -> typer.Typer:
    app = typer.Typer(
        help="Solve, check and explain the layouts of GPU and TPU kernels.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for file in pkgutil.iter_modules(__path__):
        if register := getattr(import_module(f".{file.name}", __name__), "register", None):
            register(app)
    return app


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        create_app()(prog_name="tilesat")
    except (InputError, NoAnswer, OSError, ValidationError) as error:
        cause = invalid(error.errors()) if isinstance(error, ValidationError) else error
        print(f"error: {cause}", file=sys.stderr)
        sys.exit(EXIT_NO_ANSWER if isinstance(error, NoAnswer) else EXIT_BAD_INPUT)
