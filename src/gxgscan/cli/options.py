"""The options that commands share. A command takes a group by annotating a parameter with it."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from gxgscan.pipeline.cohort import Cohort

_trait = partial(Option, rich_help_panel="Trait")
_selection = partial(Option, rich_help_panel="Samples and variants")
_qc = partial(Option, rich_help_panel="Quality control")

GenotypeFiles = Annotated[
    list[Path],
    Argument(metavar="GENOTYPES...", help="VCF, BCF, PLINK bed, pgen or ped, BGEN, or a table of samples."),
]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The folder to write.")]
Force = Annotated[bool, Option("--force", help="Replace the finished run in --out.")]
NoReport = Annotated[bool, Option("--no-report", help="Write the tables alone, with no report or figures.")]
Seed = Annotated[int, Option("--seed", metavar="N", help="The seed of every random choice.")]
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", min=1, help="Threads. [default: the CPUs this process may use]"),
]


def split_names(names: str | None) -> list[str]:
    """The names in a list with commas between them."""
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def given(group: Any) -> dict[str, Any]:
    """The options of a group that have a value, as keyword arguments for the library."""
    return {name: value for name, value in asdict(group).items() if value is not None}


@dataclass(frozen=True)
class TraitOptions:
    pheno: Annotated[
        Path | None,
        _trait(metavar="FILE", help="A table with the trait. [default: the genotype file's own trait]"),
    ] = None
    trait: Annotated[
        str | None, _trait(metavar="NAME", help="The trait's column. [default: the only trait column]")
    ] = None
    trait_type: Annotated[
        Literal["binary", "quantitative"] | None, _trait(help="[default: read from the values]")
    ] = None
    case: Annotated[str | None, _trait(metavar="VALUE", help="The value that marks a case.")] = None
    covariates: Annotated[
        str | None, _trait(metavar="A,B", help="Columns to adjust for. Text columns are categorical.")
    ] = None
    covar: Annotated[
        Path | None, _trait(metavar="FILE", help="A table with the covariates. [default: the --pheno file]")
    ] = None


@dataclass(frozen=True)
class SelectionOptions:
    keep: Annotated[Path | None, _selection(metavar="FILE", help="Use only these samples.")] = None
    remove: Annotated[Path | None, _selection(metavar="FILE", help="Leave out these samples.")] = None
    extract: Annotated[Path | None, _selection(metavar="FILE", help="Use only these variants.")] = None
    exclude: Annotated[Path | None, _selection(metavar="FILE", help="Leave out these variants.")] = None


@dataclass(frozen=True)
class QcOptions:
    """`given(qc)` holds the fields of `QcSettings` that the user changed."""

    geno: Annotated[
        float | None, _qc(metavar="F", help="Drop variants with a larger share of missing calls.")
    ] = None
    hwe: Annotated[
        float | None, _qc(metavar="P", help="Drop variants with a smaller Hardy-Weinberg p in controls.")
    ] = None


@dataclass(frozen=True)
class CohortOptions:
    """The genotypes, the trait and the selection. `.cohort().open(threads)` gives `(genotypes, trait)`."""

    genotypes: GenotypeFiles
    trait: TraitOptions
    selection: SelectionOptions

    def cohort(self) -> "Cohort":
        from gxgscan.pipeline.cohort import Cohort

        trait = given(self.trait) | {"covariates": split_names(self.trait.covariates)}
        return Cohort(self.genotypes, trait.pop("pheno", None), trait, given(self.selection))
