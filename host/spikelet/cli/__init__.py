"""The `spikelet` command. Each subcommand is a thin layer over the Python API, which it imports late."""

import gc
import importlib
import io
import signal
import sys
from collections.abc import Iterable
from typing import Annotated, cast

import typer

from spikelet.cli.decoder_options import WithDecoderOptions
from spikelet.cli.output import say
from spikelet.errors import SpikeletError

# Each command's module, in the order that --help lists them.
_COMMANDS = {
    "demo": "demo",
    "inspect": "inspect",
    "train": "train",
    "compare": "compare",
    "compile": "compile",
    "combine": "combine",
    "predict": "models",
    "verify": "models",
    "profile": "models",
    "export": "models",
    "boards": "boards",
    "flash": "boards",
    "stream": "stream",
    "task": "task",
    "sim": "boards",
    "recalibrate": "recalibrate",
    "report": "report",
}
_OBJECTS_PER_COLLECTION = 50_000  # imports make many objects and little garbage; Python's default is 700


def application(commands: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="Train neural decoders, and run them in fixed point on a MicroPython board. Start with `demo`.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        callback=_options,
    )
    for name in commands:
        command = getattr(importlib.import_module(f"{__name__}.{_COMMANDS[name]}"), name)
        app.command(cls=WithDecoderOptions if name == "train" else None)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("spikelet"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")  # as the files are, whatever the locale
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that files are finished, as for Ctrl-C
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    asked = [name for name in sys.argv[1:2] if name in _COMMANDS]  # the others need not be built
    try:
        application(asked or _COMMANDS)()
    except (SpikeletError, OSError) as error:
        say(str(error))
        sys.exit(1)
