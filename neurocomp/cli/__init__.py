"""The `neurocomp` command."""

import sys
import warnings

from neurocomp.cli import judging  # noqa: F401 (it adds its commands)
from neurocomp.cli.commands import app
from neurocomp.cli.deploy import deploy, export
from neurocomp.errors import NeurocompError

BAD_INPUT = 2

app.command()(export)
app.command()(deploy)


def main() -> None:
    warnings.formatwarning = lambda message, *_args, **_kwargs: f"warning: {message}\n"
    try:
        app(prog_name="neurocomp")
    except NeurocompError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
