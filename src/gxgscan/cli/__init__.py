"""The command line: each command is a thin layer over the library.

Commands import the library inside their functions, so that `--help` loads none of it.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from gxgscan import __version__
from gxgscan.cli.groups import SectionedCommand, flatten_groups, with_options
from gxgscan.cli.progress import say
from gxgscan.errors import GxgscanError

COMMANDS = {
    **dict.fromkeys(["demo", "genes", "snps", "merge"], "search"),
    **dict.fromkeys(["sets", "report", "decode"], "commands"),
    **dict.fromkeys(["replicate", "meta"], "other_cohorts"),
    "simulate": "simulate",
    "power": "power",
}
"""The module of each command."""
STOPPED = 130


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gxgscan {__version__}")
        raise typer.Exit


def _top_level(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find genes and SNPs that act together on a trait, corrected for the whole search.

    Try it with: gxgscan demo --out demo
    """


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    """Return the Typer application with these commands. Only their modules are imported."""
    app = typer.Typer(
        callback=_top_level,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in commands:
        command = getattr(import_module(f"gxgscan.cli.{COMMANDS[name]}"), name)
        summary = command.__doc__.partition("\n")[0]
        app.command(name, cls=SectionedCommand, short_help=summary, no_args_is_help=True)(
            flatten_groups(command)
        )
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: with 0 when done, 2 on bad input, and 130 when stopped."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    named = [name for name in arguments[:1] if name in COMMANDS]
    try:
        build_app(named or COMMANDS)(arguments, prog_name="gxgscan", obj={"command": ["gxgscan", *arguments]})
    except (GxgscanError, OSError) as error:
        say(f"Error: {with_options(str(error))}")
        sys.exit(2)
    except MemoryError:
        say("Error: The memory ran out. Give the job more, or use fewer threads, samples or variants.")
        sys.exit(2)


def run_program() -> None:
    """Run the `gxgscan` program. Once stopped, it does not wait for threads that are still compiling."""
    # Job schedulers stop a run with SIGTERM, which should save its work as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Imports make objects by the million, and collecting among them is a fifth of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        main()
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != STOPPED:
            raise
        sys.stdout.flush()
        os._exit(STOPPED)
