"""The `tpmil` command. Each command imports torch only when it runs, so that help is instant."""

import io
import sys
from typing import Annotated

import typer

from tpmil.cli.app import app
from tpmil.cli.compare import compare
from tpmil.cli.demo import demo
from tpmil.cli.extract import extract
from tpmil.cli.import_clam import import_clam
from tpmil.cli.predict import predict
from tpmil.cli.train import train
from tpmil.errors import BadOption, TPMILError, explain
from tpmil.versions import __version__

cli = typer.Typer(
    help="See why a model calls a whole-slide image what it does. For research, not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for command in app, demo, extract, train, predict, compare, import_clam:
    cli.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tpmil {__version__}")
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    # A log file on Windows is not UTF-8, and a name that it cannot hold must not end a batch.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(arguments, prog_name="tpmil")
    except (TPMILError, OSError) as error:
        typer.secho(
            str(error) if isinstance(error, TPMILError) else explain(error), err=True, fg="red"
        )
        sys.exit(2 if isinstance(error, BadOption) else 1)
