from typing import Any, cast

import click

from dq_dagster.cli import shared
from dq_dagster.cli.commands.diff import base_options
from dq_dagster.errors import DqError


@click.command(cls=shared.Command)
@click.option(
    "--allow-write", is_flag=True, help="Also offer the tools ack and expected, which change incidents."
)
@base_options
@shared.location_options
def mcp(
    allow_write: bool,
    base: str | None,
    base_target: str | None,
    base_warehouse: str | None,
    allow_download: bool,
    **options: Any,
) -> None:
    """Serve the Model Context Protocol to an agent, on standard input and output.

    The tools are incidents, why, metrics, state and diff. They only read, and keep private columns private.
    """
    try:
        import mcp.server.mcpserver  # noqa: F401
    except ImportError:
        raise DqError(
            "dq mcp needs the MCP SDK 2, on Python 3.11 or later. Install it with: pip install 'dq-dagster[mcp]'"
        ) from None
    from dq_dagster.api.diffs import BaseOptions
    from dq_dagster.api.options import ProjectOptions
    from dq_dagster.integrations.mcp.server import DqServer
    from dq_dagster.integrations.mcp.tools import Tools

    tools = Tools(
        cast(ProjectOptions, options), BaseOptions(base, base_target, base_warehouse, allow_download)
    )
    DqServer(tools, allow_write=allow_write).run()
