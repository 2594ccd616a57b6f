"""`serve`."""

from pathlib import Path
from typing import Annotated

import typer

from loadbay.cli.options import LogFormat, Verbose, project_of


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    public_url: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="What users type to get here; repeat it for more.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="Speak HTTPS with this certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="The certificate's private key.")] = None,
    allow_plain_http: Annotated[
        bool, typer.Option("--allow-plain-http", help="Listen beyond loopback without TLS.")
    ] = False,
    proxy: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="A proxy on another machine; repeat it for more.")
    ] = None,
    log_format: LogFormat = "text",
    verbose: Verbose = False,
) -> None:
    """Run loads on their schedules, and serve the web console and the HTTP APIs.

    Ctrl-C or SIGTERM lets running loads finish. A second one cancels them.

    \b
    Example:
      loadbay -C shop serve --port 9000
    """
    from loadbay.cli.console import console
    from loadbay.cli.signals import on_signal
    from loadbay.operations.serve import Service

    with console(verbose=verbose, bars=False, log_format=log_format) as audience:
        service = Service(project_of(context), audience)
        on_signal(service.stop, times=2)
        from loadbay.operations.links import public_address, welcome
        from loadbay.server.app import create_app
        from loadbay.server.listener import Transport, listening

        service.warm_up()
        urls = [public_address(each) for each in public_url or ()]
        app = create_app(service, [host, *(url.partition("://")[2] for url in urls)])
        with listening(app, host, port, Transport(tls_cert, tls_key, allow_plain_http, proxy or ())) as address:
            audience.log("server", "info", f"Listening on {address}")
            if advice := welcome(service.project, urls[0] if urls else address):
                audience.log("server", "info", advice)
            service.run()
