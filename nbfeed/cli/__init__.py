"""The `nbfeed` command."""

import click

from nbfeed import __version__
from nbfeed.cli import profile_commands, record_commands, table_commands
from nbfeed.records.codec import current_codec


def _show_version(context: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    if is_wanted:
        click.echo(f"nbfeed {__version__}, {current_codec().NAME} codec")
        context.exit()


@click.group(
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
