"""The errors that a user can mend.

A message names a setting by its Python keyword in backticks, with a value where one is meant:
`max_maf`, `order=1`, `scheme="functional"`, `force=True`. The command line prints these as its own
options: --max-maf, --order 1, --collapse functional, --force.
"""


class GxgscanError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(GxgscanError, ValueError):
    """Bad input. The message names the file, the place, the cause and the fix."""


class LimitError(InputError):
    """The job is past a stated limit of work or memory."""


class OutputError(GxgscanError, OSError):
    """Results cannot be written where they were asked for."""
