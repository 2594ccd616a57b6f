"""What several commands take."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from loadbay.operations.project import ProjectHandle

Workspaces = Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this workspace; repeat it for more.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Include debug messages and tracebacks.")]
LogFormat = Annotated[
    Literal["text", "json"], typer.Option(envvar="LOADBAY_LOG_FORMAT", help="Of the log on standard error.")
]


def project_of(context: typer.Context) -> "ProjectHandle":
    from loadbay.operations.project import ProjectHandle

    return ProjectHandle(context.obj)
