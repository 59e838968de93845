"""Run the command line, in this process or in its own."""

import io
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from gxgscan.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def gxgscan(*arguments):
    out, err = io.StringIO(), io.StringIO()
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with redirect_stdout(out), redirect_stderr(err):
            main([str(each) for each in arguments])
    except SystemExit as stop:
        return Outcome(stop.code, out.getvalue(), err.getvalue())
    finally:
        signal.signal(signal.SIGTERM, handler)
    raise AssertionError("the command line always exits with a status")


def succeed(*arguments):
    outcome = gxgscan(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def refuse(*arguments):
    """The one-line message with which bad input is refused."""
    outcome = gxgscan(*arguments)
    assert (outcome.status, outcome.out) == (2, ""), outcome
    return outcome.err[outcome.err.index("Error: ") :]


def start(*arguments):
    command = [sys.executable, "-m", "gxgscan", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
