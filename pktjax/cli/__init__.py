"""The `pktjax` command."""

import sys

from pktjax.cli.commands import app
from pktjax.errors import InputError


def main() -> None:
    try:
        app(prog_name="pktjax")
    except InputError as error:
        from pktjax.report.console import printable

        print(f"pktjax: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
