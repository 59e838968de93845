"""`gxgscan report`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out folder of a finished run.")],
    pdf: Annotated[bool, Option("--pdf", help="Also write each figure as PDF.")] = False,
) -> None:
    """Rebuild the report and figures from a finished run, without genotypes."""
    from gxgscan.report import write_report
    from gxgscan.result import load

    print(write_report(load(folder), folder, pdf=pdf))
