"""`gxgscan merge`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gxgscan.cli.options import Force, NoReport, Out, Threads
from gxgscan.cli.progress import show_progress


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The --out folders of the parts.")],
    out: Out,
    force: Force = False,
    no_report: NoReport = False,
    threads: Threads = None,
) -> None:
    """Join the parts of a run that was split with --part.

    It reads the parts' inputs again to follow up the leading rows, so they must still be there.
    """
    from gxgscan.cli.searching import publish
    from gxgscan.pipeline.parts import find_parts, whole_command
    from gxgscan.result.folder import prepare_folder
    from gxgscan.settings import Execution

    parts = find_parts(folders)
    prepare_folder(out, force=force)
    with show_progress() as progress:
        execution = Execution(threads, progress=progress)
        prepared = parts[0].read_inputs(execution)
        result = prepared.study.merge([part.checkpoint for part in parts], execution)
    result = prepared.with_origin(result, whole_command(parts[0].command, out))
    publish(result, out, force=force, report=not no_report)
