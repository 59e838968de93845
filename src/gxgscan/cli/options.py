"""The options that commands share. A command takes a group by annotating a parameter with it."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

from gxgscan.settings import Execution, ScanSettings

if TYPE_CHECKING:
    from gxgscan.pipeline.cohort import Cohort


_trait = partial(Option, rich_help_panel="Trait")
_selection = partial(Option, rich_help_panel="Samples and variants")
_qc = partial(Option, rich_help_panel="Quality control")
gene_option = partial(Option, rich_help_panel="Genes")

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
GeneFiles = Annotated[
    list[str] | None,
    gene_option(
        "--genes",
        metavar="FILE",
        help="Regions, a group file or an annotated sites-only VCF; repeat it for several. "
        "[default: the VCF's annotation]",
    ),
]
MaxMaf = Annotated[
    float, gene_option("--max-maf", metavar="F", help="A variant is rare below this frequency.")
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
        Literal["binary", "quantitative"] | None,
        _trait(metavar="binary|quantitative", help="[default: read from the values]"),
    ] = None
    case: Annotated[str | None, _trait(metavar="VALUE", help="The value that marks a case.")] = None
    covariates: Annotated[
        str | None,
        _trait(metavar="A,B", help="Columns to adjust for, such as age,PC{1:10}. Text is categorical."),
    ] = None
    covar: Annotated[
        Path | None, _trait(metavar="FILE", help="A table with the covariates. [default: the --pheno file]")
    ] = None
    categorical: Annotated[
        str | None, _trait(metavar="A,B", help="Covariates whose numbers are categories, such as batches.")
    ] = None
    id_column: Annotated[
        str | None, _trait(metavar="NAME", help="The column of sample IDs, where its name does not show it.")
    ] = None


@dataclass(frozen=True)
class SelectionOptions:
    """Keyword arguments of `read_genotypes`."""

    keep: Annotated[Path | None, _selection(metavar="FILE", help="Use only these samples.")] = None
    remove: Annotated[Path | None, _selection(metavar="FILE", help="Leave out these samples.")] = None
    extract: Annotated[Path | None, _selection(metavar="FILE", help="Use only these variants.")] = None
    exclude: Annotated[Path | None, _selection(metavar="FILE", help="Leave out these variants.")] = None
    chr: Annotated[str | None, _selection(metavar="1-22,X", help="Use only these chromosomes.")] = None
    not_chr: Annotated[str | None, _selection(metavar="X,Y", help="Leave out these chromosomes.")] = None
    regions: Annotated[
        list[str] | None,
        _selection(metavar="REGION", help="Use only 1:10000-20000, or a file of regions; may be repeated."),
    ] = None
    snps_only: Annotated[bool, _selection("--snps-only", help="Leave out insertions and deletions.")] = False
    update_sex: Annotated[Path | None, _selection(metavar="FILE", help="Each sample's sex, for chrX.")] = None
    chr_set: Annotated[
        int | None, _selection(metavar="N", min=1, help="The number of autosomes, if not a human's.")
    ] = None
    hard_call_threshold: Annotated[
        float, _selection(metavar="F", help="A dosage further than this from a whole number is missing.")
    ] = 0.1
    bgen_ref: Annotated[
        Literal["first", "last"] | None,
        _selection(metavar="first|last", help="BGEN's REF allele. [default: the usually commoner one]"),
    ] = None
    sample: Annotated[
        Path | None, _selection(metavar="FILE", help="BGEN's sample file. [default: the .sample beside it]")
    ] = None


@dataclass(frozen=True)
class QcOptions:
    """The fields of `QcSettings`. None leaves the command's own default."""

    geno: Annotated[
        float | None,
        _qc(metavar="F", help="Drop variants with a larger share missing. [default: 0.05 for genes]"),
    ] = None
    mind: Annotated[float | None, _qc(metavar="F", help="Drop samples with a larger share missing.")] = None
    maf: Annotated[float | None, _qc(metavar="F", help="Drop variants with a smaller frequency.")] = None
    mac: Annotated[int | None, _qc(metavar="N", help="Drop variants with fewer minor alleles.")] = None
    hwe: Annotated[
        float | None,
        _qc(
            metavar="P",
            help="Drop variants with a smaller Hardy-Weinberg p in controls. [default: 1e-6 for genes]",
        ),
    ] = None
    hwe_midp: Annotated[bool | None, _qc("--hwe-midp", help="Use that test's mid-p.")] = None
    test_missing: Annotated[
        float | None,
        _qc(
            metavar="P",
            help="Drop variants whose missing calls depend on the trait with a smaller p. "
            "[default: 1e-5 for genes]",
        ),
    ] = None
    keep_filtered: Annotated[bool | None, _qc("--keep-filtered", help="Keep records that failed FILTER.")] = (
        None
    )


@dataclass(frozen=True)
class WeightOptions:
    """Which of a gene's variants count: keyword arguments of `collapse` and `gene_variants`."""

    classes: Annotated[
        str | None,
        gene_option(
            metavar="A,B",
            help="functional: the impacts, consequences or categories that count. [default: HIGH,MODERATE]",
        ),
    ] = None
    mask: Annotated[str | None, gene_option(metavar="NAME", help="functional: a regenie mask's name.")] = None
    conservation: Annotated[
        str | None, gene_option(metavar="SOURCE", help="conservation: an INFO field, a bigWig or a table.")
    ] = None
    score_column: Annotated[
        str | None, gene_option(metavar="NAME", help="conservation: that table's column.")
    ] = None
    threshold: Annotated[
        float | None, gene_option(metavar="X", help="conservation: count variants whose score reaches this.")
    ] = None
    min_match: Annotated[
        float, gene_option(metavar="F", help="Stop if a smaller share of a gene file matches the genotypes.")
    ] = 0.1


@dataclass(frozen=True)
class CohortOptions:
    """The genotypes, the trait and the selection. `.cohort().open(threads)` gives `(genotypes, trait)`."""

    genotypes: GenotypeFiles
    trait: TraitOptions
    selection: SelectionOptions

    def cohort(self) -> "Cohort":
        from gxgscan.pipeline.cohort import Cohort

        trait = given(self.trait)
        return Cohort(self.genotypes, trait.pop("pheno", None), trait, given(self.selection))


# The options that `genes` and `snps` share.


search_option = partial(Option, rich_help_panel="Search")
target_option = partial(Option, rich_help_panel="Targeted searches")
_large = partial(Option, rich_help_panel="Large runs")


@dataclass(frozen=True)
class SearchOptions:
    order: Annotated[
        str, search_option(metavar="K", help="How many features to combine, up to 6: 2, or 1-4.")
    ] = "2"
    score: Annotated[
        Literal["ig", "ba"],
        search_option(metavar="ig|ba", help="Information gain, or MDR's balanced accuracy."),
    ] = ScanSettings.score
    permutations: Annotated[
        int, search_option(metavar="N", min=0, help="Null draws that correct for the search; 0 for none.")
    ] = ScanSettings.n_permutations
    folds: Annotated[int, search_option(metavar="N", min=0, help="Cross-validation folds; 0 for none.")] = (
        ScanSettings.folds
    )
    fold_column: Annotated[
        str | None, search_option(metavar="NAME", help="A column that gives each sample's fold.")
    ] = None
    top: Annotated[int, search_option(metavar="N", min=1, help="Rows kept per order and per list.")] = (
        ScanSettings.top
    )
    pointwise: Annotated[
        int, search_option(metavar="N", min=0, help="Permutations for the leading rows' uncorrected p.")
    ] = ScanSettings.pointwise
    no_follow_up: Annotated[
        bool, search_option("--no-follow-up", help="Skip the interaction tests and cell tables.")
    ] = False
    seed: Seed = ScanSettings.seed
    anchor: Annotated[
        str | None, target_option(metavar="NAMES", help="Search these against all: A,B or a file of names.")
    ] = None
    between: Annotated[
        tuple[str, str] | None,
        target_option(metavar="A B", help="Search one set against another; each is names or a file."),
    ] = None
    combinations: Annotated[
        Path | None, target_option(metavar="FILE", help="Search only these combinations, one on each line.")
    ] = None
    exposure: Annotated[
        str | None, target_option(metavar="NAME", help="Search this categorical column against all.")
    ] = None


@dataclass(frozen=True)
class RunOptions:
    """Where a search runs and is saved. None of it changes a result."""

    context: Context
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder to write.")] = None
    force: Force = False
    no_report: NoReport = False
    threads: Threads = None
    dry_run: Annotated[bool, _large("--dry-run", help="Print counts, time and memory, then stop.")] = False
    resume: Annotated[bool, _large("--resume", help="Continue the stopped run in --out.")] = False
    part: Annotated[
        str | None, _large(metavar="I/N", help="Search part I of N, from 1. Join them with gxgscan merge.")
    ] = None
    scheduler: Annotated[str | None, _large(metavar="ADDRESS", help="Search on this Dask cluster.")] = None
    max_hours: Annotated[
        float, _large(metavar="H", min=0, help="Refuse a search that is estimated to take longer.")
    ] = Execution.max_hours
    max_memory: Annotated[
        float | None,
        _large(metavar="GB", min=0, help="Refuse a search that needs more. [default: this machine's]"),
    ] = None
