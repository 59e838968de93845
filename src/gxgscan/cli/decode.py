"""`gxgscan decode`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gxgscan.cli.options import GenotypeFiles, SelectionOptions, Threads, given
from gxgscan.cli.progress import say, show_progress


def decode(
    genotypes: GenotypeFiles,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write, such as cohort.gxg.")],
    selection: SelectionOptions,
    max_maf: Annotated[
        float | None, Option(metavar="F", help="Save only variants below this frequency. [default: all]")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace that file.")] = False,
    threads: Threads = None,
) -> None:
    """Decode genotypes once, into a file that later runs read quickly."""
    from gxgscan.io.genotypes import read_genotypes
    from gxgscan.io.genotypes.store import save_variants
    from gxgscan.result.words import counted

    opened = read_genotypes(genotypes, threads=threads, **given(selection))
    with show_progress() as progress:
        saved = save_variants(opened, out, max_maf=max_maf, force=force, progress=progress)
    say(
        f"Saved {counted(saved, 'variant')} of {counted(len(opened.samples), 'sample')} in {out}. Give it to "
        "any command in place of the genotypes. It holds individuals' genotypes, so guard it like them."
    )
