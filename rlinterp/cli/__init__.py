"""The ``rlinterp`` command. Heavy imports wait until a command needs them."""

import sys

import typer

from rlinterp.cli import engines, project

app = typer.Typer(
    help="Open up any recurrent RL agent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(engines.app)
app.add_typer(project.app)


def main() -> None:
    try:
        app()
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        sys.exit(f"rlinterp: {error}")
