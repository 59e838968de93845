"""`gxgscan genes`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from gxgscan.cli.options import (
    CohortOptions,
    GeneFiles,
    MaxMaf,
    QcOptions,
    RunOptions,
    SearchOptions,
    WeightOptions,
    gene_option,
    given,
    split_names,
    target_option,
)
from gxgscan.errors import InputError


@dataclass(frozen=True)
class BurdenOptions:
    """Keyword arguments of `collapse`."""

    genes: GeneFiles = None
    scheme: Annotated[
        Literal["maf", "functional", "conservation", "effect"],
        gene_option("--collapse", metavar="SCHEME", help="maf, functional, conservation or effect."),
    ] = "maf"
    bins: Annotated[int, gene_option(metavar="2|3", help="Burden levels: {0, >0} or {0, 1, >=2}.")] = 2
    max_maf: MaxMaf = 0.01
    within_gene: Annotated[
        bool, gene_option("--within-gene", help="Combine the parts of each gene, instead of genes.")
    ] = False
    subsets: Annotated[
        Literal["variants", "domains", "consequences"] | None,
        gene_option(metavar="PARTS", help="Those parts: variants, domains or consequences."),
    ] = None
    cut_points: Annotated[
        str | None, gene_option(metavar="X,Y", help="conservation: bin each person's summed score here.")
    ] = None


@dataclass(frozen=True)
class CommonSnpOptions:
    files: Annotated[
        list[Path] | None,
        target_option(
            "--common-snps",
            metavar="FILE",
            help="Search the burdens against these genotypes' common SNPs; may be repeated.",
        ),
    ] = None
    least_maf: Annotated[
        float | None,
        target_option("--common-maf", metavar="F", help="Those SNPs' smallest frequency. [default: 0.05]"),
    ] = None
    names: Annotated[
        Path | None, target_option("--common-extract", metavar="FILE", help="Use only these of those SNPs.")
    ] = None


def genes(
    cohort: CohortOptions,
    burdens: BurdenOptions,
    weights: WeightOptions,
    qc: QcOptions,
    search: SearchOptions,
    common_snps: CommonSnpOptions,
    run: RunOptions,
) -> None:
    """Search combinations of genes, each collapsed from its rare variants."""
    from gxgscan.cli.searching import run_search
    from gxgscan.pipeline.recipe import Recipe

    if given(common_snps) and not common_snps.files:
        raise InputError(
            "--common-maf and --common-extract need the SNPs' genotypes: add --common-snps FILE."
        )
    collapse = given(burdens) | given(weights) | _cut_points(burdens.cut_points)
    run_search(Recipe(cohort.cohort(), given(qc), given(search), collapse, given(common_snps)), run)


def _cut_points(text: str | None) -> dict[str, Any]:
    try:
        return {"cut_points": [float(each) for each in split_names(text)] or None}
    except ValueError:
        raise InputError(f"--cut-points must be one or two numbers, such as 2.5,5; got {text!r}.") from None
