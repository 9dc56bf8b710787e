"""`agentexperience serve`."""

import socket
from contextlib import suppress

import click

from agentexperience.cli.options import shared_options
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import open_memory, with_memory
from agentexperience.cli.terminal import notice
from agentexperience.core import MissingPackageError, ScopedMemory

_LOOPBACK = "127.0.0.1"


@click.command("serve")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8321, show_default=True, help="0 takes any free one."
)
@click.option(
    "--allow",
    type=click.Choice(["content", "revoke", "supersede", "erase"]),
    multiple=True,
    help="Show stored requests and results, or offer this change; may be repeated.",
)
@shared_options
def command(port: int, allow: tuple[str, ...]) -> None:
    """Serve the web console for one scope, on loopback, until Ctrl-C.

    Anyone who can open a connection on this machine can use it. It changes nothing without --allow.
    """
    try:
        import uvicorn
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from agentexperience.web import console
    except ModuleNotFoundError as error:
        raise MissingPackageError("The web console", "cli,web") from error

    memory = open_memory(embed=True)

    async def serve(mine: ScopedMemory) -> None:
        await mine.lessons(limit=1)  # A wrong --db is told here, and not on the first page.
        app = console(memory, identify=lambda _: mine.identity, allow=allow)
        # Another site can point its own name at this address, but its requests then bear that name.
        guarded = TrustedHostMiddleware(app, allowed_hosts=[_LOOPBACK, "localhost"])
        config = uvicorn.Config(guarded, log_level="warning", proxy_headers=False)
        with socket.create_server((_LOOPBACK, port)) as listener:
            notice(f"Serving {scope_name()} at http://{_LOOPBACK}:{listener.getsockname()[1]}/")
            await uvicorn.Server(config).serve([listener])

    with suppress(KeyboardInterrupt):
        with_memory(serve, memory)
