"""The `nbfeed` command."""

from typing import Any

import click

from nbfeed import __version__
from nbfeed.cli import profile_commands, record_commands, table_commands
from nbfeed.records.codec import current_codec
from nbfeed.storage.remote.urls import without_secrets


class _Commands(click.Group):
    """A group that removes credentials from the URLs that click quotes in its errors."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        context.obj = [word.partition("=")[2] if word[:2] == "--" else word for word in arguments]
        return super().parse_args(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.UsageError as error:
            message = error.format_message()
            for argument in context.obj:
                message = message.replace(argument, without_secrets(argument))
            if message == error.format_message():
                raise
            raise click.UsageError(message, error.ctx) from None


def _show_version(context: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    if is_wanted:
        click.echo(f"nbfeed {__version__}, {current_codec().NAME} codec")
        context.exit()


@click.group(
    cls=_Commands,
    commands=[*table_commands.COMMANDS, *profile_commands.COMMANDS, *record_commands.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the codec.",
)
def main() -> None:
    """Check and compare tables, export them as TFRecords, and look into TFRecord files.

    Exits with 0 when all is fine, 1 for errors in the data, and 2 for a wrong call.
    """
