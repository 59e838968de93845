"""Run the command line in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from gxgscan.cli import main
from gxgscan.result import load
from gxgscan.result.rows import rows_of


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def gxgscan(*arguments):
    out, err = io.StringIO(), io.StringIO()
    try:
        with redirect_stdout(out), redirect_stderr(err):
            main([str(each) for each in arguments])
    except SystemExit as stop:
        return Outcome(stop.code, out.getvalue(), err.getvalue())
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


class Written(NamedTuple):
    """A simulated cohort and its files."""

    cohort: object
    genotypes: Path
    pheno: Path

    @classmethod
    def of(cls, cohort, folder):
        files = cohort.write(folder)
        return cls(cohort, files["genotypes"], files["pheno"])

    @property
    def inputs(self):
        return [self.genotypes, "--pheno", self.pheno, "--trait", self.cohort.trait.name]

    @property
    def pair(self):
        return tuple(self.cohort.truth["causal"])


def search(*arguments, out):
    """The result of a command that writes a run folder."""
    succeed(*arguments, "--no-report", "--out", out)
    return load(out)


def row_of(table, names):
    (row,) = rows_of(table, tuple(names)).to_dict("records")
    return row
