"""`execute`."""

import json
import sys
from typing import Annotated, Any

import typer

from loadbay.cli.options import Json, Verbose, project_of
from loadbay.cli.output import printable, say, say_json, say_table
from loadbay.core.errors import DefinitionError
from loadbay.core.plain import plain


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _switch(help: str) -> Any:
    return typer.Option(help=help, show_default=False)


def execute(
    context: typer.Context,
    runtimes: Annotated[list[str], typer.Argument(metavar="RUNTIME...", help="(files)@connection, in quotes.")],
    execution_mode: Annotated[str | None, _option("load|transfer", "Count a query's rows, or fetch them.")] = None,
    processing_type: Annotated[str | None, _option("batch|stream", "One table, or each row at once.")] = None,
    stop_early: Annotated[bool | None, _switch("Run nothing after a failure.  [default: on]")] = None,
    fail_on_error: Annotated[bool | None, _switch("Exit with 1 after a failure.  [default: on]")] = None,
    strict_input: Annotated[bool | None, _switch("Refuse a file that is no runtime.  [default: on]")] = None,
    strict_execution: Annotated[bool | None, _switch("End with the first failure's error.  [default: off]")] = None,
    runtime_result_persistence: Annotated[bool | None, _switch("Store what transfer fetches.  [default: on]")] = None,
    target_data_uri: Annotated[str | None, _option("TEMPLATE", "The file or table for each result.")] = None,
    target_data_def: Annotated[str | None, _option("YAML", "Its columns, mode, header and delimiter.")] = None,
    target_media_type: Annotated[str | None, _option("TYPE", "Its format, such as text/csv.")] = None,
    error_data_uri: Annotated[str | None, _option("TEMPLATE", "The file or table for each error log.")] = None,
    output_type: Annotated[str | None, _option("results|inputs|targets", "What is listed.")] = None,
    output_result_columns: Annotated[list[str] | None, _option("NAME,...", "The columns of the list.")] = None,
    output_data_uri: Annotated[str | None, _option("TEMPLATE", "A file or table that gets the list too.")] = None,
    for_each: Annotated[str | None, _option("QUERY", "Run each runtime once for each row.")] = None,
    connection: Annotated[str | None, _option("NAME", "Where --for-each runs.  [default: warehouse]")] = None,
    param: Annotated[list[str] | None, _option("NAME=VALUE", "The value of ${NAME}. Repeatable.")] = None,
    env: Annotated[list[str] | None, _option("NAME=VALUE", "A variable for commands. Repeatable.")] = None,
    cwd: Annotated[str | None, _option("DIR", "Where commands run, below their connection.")] = None,
    timeout: Annotated[str | None, _option("DURATION", "For each runtime, such as 30s.")] = None,
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Run SQL files on a database, and commands in a folder.

    \b
    Examples:
      loadbay execute '(sql/*.sql)@warehouse'
      loadbay execute '(report.sql)@erp' --target-data-uri 'out/${input_logical_name}.csv'
      loadbay execute '(backup.sh)@cd' --timeout 10m
    """
    given = dict(locals())
    from loadbay.cli.console import console
    from loadbay.cli.signals import interruptible
    from loadbay.definitions.execute import ExecuteLoad
    from loadbay.operations.execute import NAME, execute

    given["env"] = _pairs("--env", env) if env else None
    given["output_result_columns"] = ",".join(output_result_columns) if output_result_columns else None
    given["target_data_def"] = target_data_def and _yaml(target_data_def)
    arguments = {name: given[name] for name in ExecuteLoad.model_fields if given.get(name) is not None}
    arguments |= {"params": _pairs("--param", param or []), "output_data_uri": output_data_uri}
    stream = _Stream(as_json)
    if processing_type == "stream":
        arguments["on_row"] = stream.say
    with console(verbose=verbose, bars=False) as audience:
        step = audience.context(NAME, project_of(context).environment())
        try:
            executed = interruptible(lambda: execute(runtimes, context=step, **arguments), step)
        finally:
            stream.end()
    if not stream.has_begun and as_json:
        say_json(executed.rows)
    elif not stream.has_begun:
        say_table(executed.columns, [list(row.values()) for row in executed.rows])
    raise typer.Exit(executed.exit_code)


class _Stream:
    """Prints rows as they come: with tabs between their values, or as the items of one JSON list."""

    def __init__(self, as_json: bool) -> None:
        self._as_json, self.has_begun = as_json, False

    def say(self, row: dict[str, Any]) -> None:
        if self._as_json:
            sys.stdout.write(f"{',' if self.has_begun else '['} {json.dumps(plain(row))}\n")
        else:
            for cells in [[*row.values()]] if self.has_begun else [[*row], [*row.values()]]:
                texts = ("" if cell is None else str(plain(cell)) for cell in cells)
                sys.stdout.write("\t".join(printable(text).replace("\n", "\\n") for text in texts) + "\n")
        sys.stdout.flush()
        self.has_begun = True

    def end(self) -> None:
        if self._as_json and self.has_begun:
            say("]")


def _pairs(option: str, texts: list[str]) -> dict[str, str]:
    if not all(text.partition("=")[0] and "=" in text for text in texts):
        raise DefinitionError(f"{option} takes NAME=VALUE.")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}


def _yaml(text: str) -> object:
    from loadbay.definitions.yaml_tree import YamlProblem, YamlTree

    try:
        return YamlTree(text).value
    except YamlProblem:
        raise DefinitionError("--target-data-def takes YAML or JSON, such as {mode: replace}.") from None
