"""`gxgscan snps`"""

from typing import Annotated

from gxgscan.cli.options import CohortOptions, QcOptions, RunOptions, SearchOptions, given, target_option


def snps(
    cohort: CohortOptions,
    qc: QcOptions,
    search: SearchOptions,
    run: RunOptions,
    screen: Annotated[
        int | None, target_option(metavar="M", min=1, help="Search only the M strongest SNPs.")
    ] = None,
) -> None:
    """Search combinations of SNPs, by information gain, MDR or GMDR."""
    from gxgscan.cli.searching import run_search
    from gxgscan.pipeline.recipe import Recipe

    run_search(Recipe(cohort.cohort(), given(qc), given(search) | {"screen": screen}), run)
