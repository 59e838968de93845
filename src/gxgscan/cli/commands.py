"""The commands that work on a cohort or a run without a search: `sets`, `report` and `decode`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gxgscan.cli.groups import Group, Keywords
from gxgscan.cli.options import (
    CohortOptions,
    Force,
    GeneQc,
    GenotypeFiles,
    MinCount,
    Out,
    RunFolder,
    Selection,
    StructureOptions,
    Threads,
    structure_keywords,
)
from gxgscan.cli.progress import answer, say, show_progress
from gxgscan.settings import CollapseSettings, QcSettings, SetSettings

_ONLY_FOR_BURDENS = ["scheme", "bins", "within_gene", "subsets", "cut_points", "pathways"]
_PAIRS_HELP = "Test these gene pairs, one to a line."


def sets(
    cohort: CohortOptions,
    genes: Annotated[Keywords, Group(CollapseSettings, "Genes", without=_ONLY_FOR_BURDENS)],
    qc: GeneQc,
    tests: Annotated[Keywords, Group(SetSettings, "Tests")],
    structure: StructureOptions,
    out: Out,
    pairs: Annotated[
        list[Path] | None,
        Option("--pairs", "--combinations", metavar="FILE", help=_PAIRS_HELP, rich_help_panel="Genes"),
    ] = None,
    threads: Threads = None,
    force: Force = False,
) -> None:
    """Burden, SKAT, SKAT-O and SPA tests, per gene or per listed gene pair.

    Every rare variant of a gene counts, unless --classes, --mask or --conservation chooses some.
    """
    from gxgscan import settests
    from gxgscan.inputs.files import files_named, open_cohort
    from gxgscan.io.text import existing_files
    from gxgscan.result import claim_folder
    from gxgscan.settests.results import RECORD_FILE, TABLE_FILES

    files = cohort.files()
    genotypes, trait, _ = open_cohort(files, threads)
    inputs = [
        *files_named(files, genotypes),
        *existing_files(pairs, genes.get("genes"), genes.get("conservation"), tests.get("condition")),
        *existing_files(*(structure.get(name) for name in ("structure", "kinship", "loco"))),
    ]
    with claim_folder(out / RECORD_FILE, TABLE_FILES.values(), force=force, inputs=inputs):
        with show_progress() as progress:
            options: Keywords = genes | tests | {"pairs": pairs, "qc": QcSettings.for_genes(**qc)}
            result = settests.set_tests(
                genotypes, trait, progress=progress, **options, **structure_keywords(structure)
            )
        result.save(out, force=force)
    say(result.overview)
    answer(result)
    say(f"Every set is in {out / TABLE_FILES['table']}.")


def report(
    folder: RunFolder,
    pdf: Annotated[bool, Option("--pdf", help="Also write each figure as PDF.")] = False,
    min_count: MinCount = None,
) -> None:
    """Rebuild the report and figures from a finished run, without genotypes."""
    from gxgscan.report import write_and_tell
    from gxgscan.result import load

    answer(write_and_tell(load(folder), folder, say, pdf=pdf, min_count=min_count))


def decode(
    genotypes: GenotypeFiles,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write, such as cohort.gxg.")],
    selection: Selection,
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

    opened = read_genotypes(genotypes, threads=threads, **selection)
    with show_progress() as progress:
        saved = save_variants(opened, out, max_maf=max_maf, force=force, progress=progress, on_note=say)
    say(
        f"Saved {counted(saved, 'variant')} of {counted(len(opened.samples), 'sample')} in {out}. Give it to "
        "any command in place of the genotypes. It holds individuals' genotypes, so guard it like them."
    )
