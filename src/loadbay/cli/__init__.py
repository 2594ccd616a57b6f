"""The command line. A command imports its operation only when it runs, which keeps `--help` quick."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from loadbay.cli import (
    accounts,
    copying,
    deliveries,
    dropping,
    executing,
    monitoring,
    projects,
    running,
    scheduling,
    serving,
    verifying,
    workspaces,
)
from loadbay.cli.output import tell
from loadbay.core.errors import CanceledError, DefinitionError, PlanActiveError, describe_error

EXIT_CODES = {DefinitionError: 2, PlanActiveError: 3, CanceledError: 4}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _command in (
    projects.init,
    running.run,
    running.stop,
    running.resume,
    serving.serve,
    copying.copy,
    running.sql,
    executing.execute,
    monitoring.status,
    monitoring.history,
    monitoring.show,
    monitoring.logs,
    deliveries.files,
    deliveries.rejects,
    deliveries.undo,
    workspaces.datasets,
    verifying.verify,
    dropping.drop,
    projects.check,
    projects.schema,
):
    app.command()(_command)
app.add_typer(scheduling.app, name="schedule")
app.add_typer(accounts.users, name="user")
app.add_typer(accounts.tokens, name="token")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"loadbay {version('loadbay')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    folder: Annotated[Path, typer.Option("-C", metavar="DIR", help="The project's folder.")] = Path(),
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Gets data into a warehouse on a schedule, exactly once, and fast.

    \b
    Try it:
      loadbay init shop --example shop
      loadbay -C shop run
    """
    context.obj = folder


def main() -> None:
    # Imports make objects that all stay alive, so collecting often, or at the exit, only costs time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # numpy would start a spinning thread for each core, for linear algebra that is never done.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="loadbay")
    except Exception as error:
        tell(describe_error(error))
        if os.environ.get("LOADBAY_DEBUG"):
            import traceback

            tell(traceback.format_exc())
        sys.exit(next((code for kind, code in EXIT_CODES.items() if isinstance(error, kind)), 1))
