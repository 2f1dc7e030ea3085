"""The `neurocomp` command. Imports wait until a command needs them, which keeps `--help` quick."""

import sys
import warnings

import typer

from neurocomp.cli.compiling import compile, inspect, profiles
from neurocomp.cli.deploy import deploy, export
from neurocomp.cli.experiment import experiment
from neurocomp.cli.judging import search, sweep, validate
from neurocomp.cli.running import learn, run
from neurocomp.cli.terminal import BAD_INPUT
from neurocomp.errors import NeurocompError

app = typer.Typer(
    help="Compile spiking networks and their learning rules to neuromorphic fixed point.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_BASIC = compile, run, learn, inspect, profiles
for command in (*_BASIC, validate, search, sweep, export, deploy, experiment):
    app.command()(command)


def main() -> None:
    warnings.formatwarning = lambda message, *_args, **_kwargs: f"warning: {message}\n"
    try:
        app(prog_name="neurocomp")
    except (NeurocompError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
