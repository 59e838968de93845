"""Every setting, with its type, its default and its line of help.

The command line makes its options from these classes, the Python functions take their defaults from them,
and `run.json` records them. A field's name is its keyword in Python.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from math import isfinite
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_args

from gxgscan.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

MAX_ORDER = 6
SIGNIFICANCE = 0.05
MAPPED_FEATURES = 40
"""The most features whose pairs a run puts in `pairs.tsv`."""
HUB_ROWS = 3
"""A feature that is significant alone is a hub if it stands in this many significant rows."""
FEWEST_PEOPLE = 5
"""By default, the report and the figures show nothing about the trait of fewer people than this."""

FilePath = str | os.PathLike[str]
Progress = Callable[[str, float], None]
"""It is called with the name of a stage and the share of it that is done."""
Scheme = Literal["maf", "functional", "conservation", "effect"]
Subsets = Literal["variants", "domains", "consequences"]
NullDraws = Literal["auto", "complete", "sampled"]
SCALES = ("raw", "rank", "log", "odds", "probit", "risk", "hazard")


class Help(NamedTuple):
    """How the command line shows a setting. A flag has no placeholder for a value."""

    placeholder: str
    text: str
    heading: str = ""
    """Where the option is listed, if not with the rest of its class."""
    typed_as: Any = None
    """What is typed on the command line, if the field holds something made from that."""


def as_tuple(values: Any) -> tuple[Any, ...]:
    """Return one value, several values or None as a tuple."""
    if values is None:
        return ()
    return (values,) if isinstance(values, str | os.PathLike | int | float) else tuple(values)


def split_names(lists: str | Iterable[object] | None) -> tuple[str, ...]:
    """Return the names in one or several lists that have commas between their names."""
    return tuple(name.strip() for each in as_tuple(lists) for name in str(each).split(",") if name.strip())


def as_json(settings: Any) -> dict[str, Any]:
    """Return an object of this module as plain values, with lists for tuples and text for paths."""
    record: dict[str, Any] = json.loads(json.dumps(asdict(settings), default=str))
    return record


def _tidy(settings: object, **values: Any) -> None:
    """Put fields of a frozen object, just made, into the one form that its annotations state."""
    for name, value in values.items():
        object.__setattr__(settings, name, value)


def _check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}; got {value!r}.")


def checked_alpha(alpha: object) -> float:
    """Return an error rate as a number, or refuse it."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(f"`alpha` must be above 0 and below 1; got {alpha!r}. 5% is 0.05.")
    return float(alpha)


def _paths(paths: Any) -> tuple[Path, ...]:
    return tuple(map(Path, as_tuple(paths)))


@dataclass(frozen=True)
class TraitSettings:
    """The trait and its covariates. Apart from `pheno`, these are the keywords of `read_trait`."""

    pheno: Annotated[
        Path | None, Help("FILE", "A table with the trait. [default: the genotype file's own trait]")
    ] = None
    trait: Annotated[
        str | None, Help("NAME", "The trait's column, or several: A,B. [default: the only trait column]")
    ] = None
    event: Annotated[
        str | None, Help("NAME", "The trait is a time, and this column says whether the event happened.")
    ] = None
    trait_type: Annotated[
        Literal["binary", "quantitative"] | None,
        Help("binary|quantitative", "[default: read from the values]"),
    ] = None
    case: Annotated[str | None, Help("VALUE", "The value that marks a case, or the event.")] = None
    covariates: Annotated[
        tuple[str, ...], Help("A,B", "Columns to adjust for, such as age,PC{1:10}. Text is categorical.")
    ] = ()
    covar: Annotated[
        tuple[Path, ...], Help("FILE", "A table with covariates. [default: the --pheno file]")
    ] = ()
    categorical: Annotated[
        tuple[str, ...], Help("A,B", "Covariates whose numbers are categories, such as batches.")
    ] = ()
    id_column: Annotated[
        str | None, Help("NAME", "The column of sample IDs, where its name does not show it.")
    ] = None

    def __post_init__(self) -> None:
        _tidy(self, covariates=split_names(self.covariates), categorical=split_names(self.categorical))
        _tidy(self, covar=_paths(self.covar))


@dataclass(frozen=True)
class GenotypeSettings:
    """Which samples and variants to read, and how. These are the keywords of `read_genotypes`."""

    keep: Annotated[tuple[Path, ...] | None, Help("FILE", "Use only these samples.")] = None
    remove: Annotated[tuple[Path, ...] | None, Help("FILE", "Leave out these samples.")] = None
    extract: Annotated[tuple[Path, ...] | None, Help("FILE", "Use only these variants.")] = None
    exclude: Annotated[tuple[Path, ...] | None, Help("FILE", "Leave out these variants.")] = None
    chr: Annotated[tuple[str, ...] | None, Help("1-22,X", "Use only these chromosomes.")] = None
    not_chr: Annotated[tuple[str, ...] | None, Help("X,Y", "Leave out these chromosomes.")] = None
    regions: Annotated[
        tuple[str, ...] | None, Help("REGION", "Use only 1:10000-20000, or a file of regions.")
    ] = None
    snps_only: Annotated[bool, Help("", "Leave out insertions and deletions.")] = False
    update_sex: Annotated[tuple[Path, ...] | None, Help("FILE", "Each sample's sex, for chrX.")] = None
    chr_set: Annotated[int | None, Help("N", "The number of autosomes, if not a human's.")] = None
    hard_call_threshold: Annotated[
        float, Help("F", "A dosage further than this from a whole number is missing; 0.5 keeps every call.")
    ] = 0.5
    min_gq: Annotated[int | None, Help("N", "A call with a lower GQ is missing.")] = None
    min_dp: Annotated[int | None, Help("N", "A call with a lower DP is missing.")] = None
    bgen_ref: Annotated[
        Literal["first", "last"] | None,
        Help("first|last", "BGEN's REF allele. [default: the usually commoner one]"),
    ] = None
    sample: Annotated[Path | None, Help("FILE", "BGEN's sample file. [default: the .sample beside it]")] = (
        None
    )
    map: Annotated[Path | None, Help("FILE", "Positions, in bp or cM, for a table's markers.")] = None

    def __post_init__(self) -> None:
        for name in ["keep", "remove", "extract", "exclude", "update_sex"]:
            _tidy(self, **{name: _paths(getattr(self, name)) or None})
        if self.chr_set is not None and self.chr_set < 1:
            raise InputError(f"`chr_set` must be a whole number from 1; got {self.chr_set}.")


@dataclass(frozen=True)
class QcSettings:
    """Which samples and variants to drop, under PLINK's names.

    `for_genes` and `for_snps` give the defaults of the two kinds of search.

    Parameters
    ----------
    geno, mind
        The largest share of missing calls that a variant, and a sample, may have.
    maf, mac
        The smallest frequency, and count, of a variant's minor allele.
    hwe, hwe_midp
        The smallest p of the exact Hardy-Weinberg test, which is taken in the controls of a binary trait,
        and whether to use that test's mid-p.
    test_missing
        The smallest p of the test that a variant's missing calls are unrelated to the trait.
    keep_filtered
        Whether to keep records whose FILTER is neither PASS nor empty.
    """

    geno: Annotated[float, Help("F", "Drop variants with a larger share missing.")] = 1.0
    mind: Annotated[float, Help("F", "Drop samples with a larger share missing.")] = 1.0
    maf: Annotated[float, Help("F", "Drop variants with a smaller frequency.")] = 0.0
    mac: Annotated[int, Help("N", "Drop variants with fewer minor alleles.")] = 0
    hwe: Annotated[float, Help("P", "Drop variants with a smaller Hardy-Weinberg p in controls.")] = 0.0
    hwe_midp: Annotated[bool, Help("", "Use that test's mid-p.")] = False
    test_missing: Annotated[
        float, Help("P", "Drop variants whose missing calls depend on the trait with a smaller p.")
    ] = 0.0
    keep_filtered: Annotated[bool, Help("", "Keep records that failed FILTER.")] = False

    def __post_init__(self) -> None:
        for name, most in [("geno", 1), ("mind", 1), ("maf", 0.5), ("hwe", 1), ("test_missing", 1)]:
            if not 0 <= getattr(self, name) <= most:
                raise InputError(f"`{name}` must be from 0 to {most}; got {getattr(self, name)}.")
        if self.mac < 0:
            raise InputError(f"`mac` must be a whole number from 0; got {self.mac}.")

    @classmethod
    def for_genes(cls, **changes: Any) -> QcSettings:
        """Return GxGrare's QC: `geno=0.05` and `hwe=1e-6`, and also `test_missing=1e-5`.

        A burden takes a missing call for no variant, so missingness that goes with the trait would pass
        for an effect.

        Parameters
        ----------
        **changes
            Any fields that are to differ.

        Returns
        -------
        QcSettings
        """
        return replace(cls(geno=0.05, hwe=1e-6, test_missing=1e-5), **_given(changes))

    @classmethod
    def for_snps(cls, **changes: Any) -> QcSettings:
        """Return QC without thresholds, since the score of a SNP combination allows for missing calls.

        Parameters
        ----------
        **changes
            Any fields that are to differ.

        Returns
        -------
        QcSettings
        """
        return cls(**_given(changes))


def _given(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if value is not None}


RARE_MAF, SINGLETON = 0.01, "singleton"
WHERE_HELP = "Keep variants by INFO or annotation fields, such as 'LoF == HC or REVEL > 0.5'."


def _frequency_limits(given: Any) -> float | tuple[float | str, ...]:
    """Return one frequency, or else a tuple of frequencies and perhaps `SINGLETON`."""
    try:
        names = [name.lower() for name in split_names(given if isinstance(given, Iterable) else str(given))]
        limits = dict.fromkeys(SINGLETON if name.rstrip("s") == SINGLETON else float(name) for name in names)
    except ValueError:
        limits = {}
    if not limits or not all(isinstance(each, str) or 0 < each <= 0.5 for each in limits):
        raise InputError(
            f"`max_maf` must be above 0 and at most 0.5, or {SINGLETON}, or several of those; got "
            f"{','.join(map(str, as_tuple(given)))}. 1% is 0.01."
        )
    first, *others = limits
    return tuple(limits) if others or isinstance(first, str) else first


_SCHEME_OF_SETTING = {
    **dict.fromkeys(["classes", "mask"], "functional"),
    **dict.fromkeys(["conservation", "score_column", "threshold", "cut_points"], "conservation"),
}


@dataclass(frozen=True)
class CollapseSettings:
    """How variants are put into genes, weighted and binned. These are the keywords of `collapse`."""

    genes: Annotated[
        tuple[str, ...],
        Help("FILE", "Regions, a group file or an annotated sites-only VCF. [default: the VCF's annotation]"),
    ] = ()
    scheme: Annotated[
        Scheme | None,
        Help(
            "SCHEME",
            "maf, functional, conservation or effect. [default: maf, or functional for a mask or classes]",
        ),
    ] = None
    bins: Annotated[int, Help("2|3", "Burden levels: {0, >0} or {0, 1, >=2}.")] = 2
    max_maf: Annotated[
        float | tuple[float | str, ...],
        Help(
            "F",
            "A variant is rare below this. 0.01,0.001,singleton gives a burden for each.",
            typed_as=list[str],
        ),
    ] = RARE_MAF
    within_gene: Annotated[bool, Help("", "Combine the parts of each gene, instead of genes.")] = False
    subsets: Annotated[Subsets | None, Help("PARTS", "Those parts: variants, domains or consequences.")] = (
        None
    )
    classes: Annotated[
        tuple[str, ...] | None,
        Help(
            "A,B", "functional: the impacts, consequences or categories that count. [default: HIGH,MODERATE]"
        ),
    ] = None
    mask: Annotated[
        str | None,
        Help(
            "A,B",
            "functional: a burden for each of these regenie masks, or classes joined by +.",
            typed_as=list[str],
        ),
    ] = None
    conservation: Annotated[
        str | None, Help("SOURCE", "conservation: an INFO field, a bigWig or a table.")
    ] = None
    score_column: Annotated[
        str | None, Help("NAME", "conservation: that table's column, or the number of a weight column.")
    ] = None
    threshold: Annotated[
        float | None, Help("X", "conservation: count variants whose score reaches this.")
    ] = None
    cut_points: Annotated[
        tuple[float, ...] | None,
        Help("X,Y", "conservation: bin each person's summed score here.", typed_as=list[str]),
    ] = None
    min_match: Annotated[
        float, Help("F", "Stop if a smaller share of a gene file matches the genotypes.")
    ] = 0.1
    where: Annotated[str | None, Help("EXPRESSION", WHERE_HELP)] = None
    pathways: Annotated[
        tuple[str, ...], Help("FILE", "Gene sets, as GMT. Their burdens are searched against the genes.")
    ] = ()

    def __post_init__(self) -> None:
        try:
            cut_points = tuple(map(float, split_names(self.cut_points))) or None
        except ValueError:
            raise InputError(
                f"`cut_points` must be one or two numbers, such as 2.5,5; got {self.cut_points!r}."
            ) from None
        _tidy(
            self,
            genes=tuple(map(os.fspath, as_tuple(self.genes))),
            scheme=self.scheme or ("functional" if self.mask or self.classes else "maf"),
            max_maf=_frequency_limits(self.max_maf),
            classes=split_names(self.classes) or None,
            mask=",".join(dict.fromkeys(split_names(self.mask))) or None,
            pathways=tuple(map(os.fspath, as_tuple(self.pathways))),
            conservation=self.conservation and os.fspath(self.conservation),
            cut_points=cut_points,
        )
        self._check()
        if self.scheme == "conservation":
            self._check_conservation()

    def _check(self) -> None:
        _check_choice("scheme", self.scheme, get_args(Scheme))
        if self.bins not in (2, 3):
            raise InputError(f"`bins` must be 2 or 3; got {self.bins}.")
        if self.within_gene and (self.pathways or self.n_burdens > 1):
            raise InputError("`within_gene` takes one `mask`, one `max_maf` and no `pathways`.")
        if self.pathways and self.scheme == "effect":
            raise InputError('`pathways` need fixed burdens, which `scheme="effect"` does not give.')
        if not 0 <= self.min_match <= 1:
            raise InputError(f"`min_match` must be from 0 to 1; got {self.min_match}.")
        if self.subsets is not None and (self.subsets not in get_args(Subsets) or not self.within_gene):
            raise InputError(
                f"`subsets` goes with `within_gene=True` and is one of {', '.join(get_args(Subsets))}."
            )
        for name, scheme in _SCHEME_OF_SETTING.items():
            if getattr(self, name) is not None and self.scheme != scheme:
                raise InputError(f'`{name}` has no effect without `scheme="{scheme}"`.')
        if self.classes and self.mask:
            raise InputError("`classes` and `mask` each say which variants count; give only one of them.")

    def _check_conservation(self) -> None:
        if (self.threshold is None) == (self.cut_points is None):
            raise InputError(
                "Conservation scores differ in scale, so give either `threshold` (count the variants "
                "whose score reaches it) or `cut_points` (bin each person's summed score)."
            )
        cuts = self.cut_points or ()
        rising = len(cuts) in (1, 2) and cuts[0] > 0 and list(cuts) == sorted(set(cuts))
        if cuts and not (rising and all(map(isfinite, cuts)) and self.bins <= len(cuts) + 1):
            raise InputError(
                f"`cut_points` must be one rising positive number for two bins, or two for three; got {cuts}."
            )

    @property
    def n_burdens(self) -> int:
        """How many burdens each gene has: one for each mask and frequency limit."""
        return max(len(split_names(self.mask)), 1) * len(as_tuple(self.max_maf))

    @property
    def largest_maf(self) -> float:
        """The frequency below which a variant is in some burden."""
        return max((each for each in as_tuple(self.max_maf) if each != SINGLETON), default=RARE_MAF)

    @property
    def info_field(self) -> str | None:
        """`conservation`, if it names an INFO field and not a file."""
        return None if not self.conservation or Path(self.conservation).is_file() else self.conservation


@dataclass(frozen=True)
class StructureSettings:
    """Where the ancestry and the kinship of the samples come from."""

    structure: Annotated[
        tuple[Path, ...],
        Help(
            "GENOTYPES", "Other genotypes of the same samples, from which to estimate ancestry and kinship."
        ),
    ] = ()
    kinship: Annotated[
        Path | None, Help("FILE", "A KING table, or a sparse relationship matrix from GCTA or SAIGE.")
    ] = None
    loco: Annotated[Path | None, Help("FILE", "regenie's step 1 predictions.")] = None
    estimate: Annotated[bool, Help("", "Estimate neither ancestry nor kinship.")] = True

    def __post_init__(self) -> None:
        _tidy(self, structure=_paths(self.structure))
        for name in ("kinship", "loco"):
            if not isinstance(path := getattr(self, name), str | os.PathLike | None):
                raise InputError(f"`{name}` must be the path of a file; got a {type(path).__name__}.")
            _tidy(self, **{name: None if path is None else Path(path)})
        if self.structure and not self.estimate:
            raise InputError(
                "`structure=False` would ignore the genotypes of `structure`. Give only one of them."
            )


@dataclass(frozen=True)
class SnpSettings:
    """How SNPs are labelled and chosen. These are the keywords of `snp_features`."""

    genes: Annotated[
        tuple[str, ...], Help("FILE", "Label the SNPs with these genes, and test each pair of genes.")
    ] = ()
    where: Annotated[str | None, Help("EXPRESSION", WHERE_HELP)] = None

    def __post_init__(self) -> None:
        _tidy(self, genes=tuple(map(os.fspath, as_tuple(self.genes))))


TARGETED = "Targeted searches"
COMMON_MAF = 0.05


@dataclass(frozen=True)
class CommonSnpSettings:
    """The common SNPs against which genes' burdens are searched."""

    common_snps: Annotated[
        tuple[Path, ...], Help("FILE", "Search the burdens against these genotypes' common SNPs.")
    ] = ()
    common_maf: Annotated[
        float | None, Help("F", f"Those SNPs' smallest frequency. [default: {COMMON_MAF}]")
    ] = None
    common_extract: Annotated[tuple[Path, ...] | None, Help("FILE", "Use only these of those SNPs.")] = None

    def __post_init__(self) -> None:
        _tidy(self, common_snps=_paths(self.common_snps), common_extract=_paths(self.common_extract) or None)
        if not self.common_snps and (self.common_maf is not None or self.common_extract):
            raise InputError("`common_maf` and `common_extract` need the SNPs' genotypes: add `common_snps`.")


@dataclass(frozen=True)
class SearchSettings:
    """What to search and how to judge it. `gxgscan.scan` describes each field.

    An entry of `condition`, `anchor`, `between` or `combinations` may be a file, until the run has put
    the features' own names in its place.
    """

    orders: Annotated[
        tuple[int, ...], Help("K", "How many features to combine, up to 6: 2, or 1-4.", typed_as=list[str])
    ] = (2,)
    score: Annotated[Literal["ig", "ba"], Help("ig|ba", "Information gain, or MDR's balanced accuracy.")] = (
        "ig"
    )
    n_permutations: Annotated[
        int, Help("N", "Null draws that correct the scores for the search; 0 for none.")
    ] = 1000
    null: Annotated[
        NullDraws,
        Help("auto|complete|sampled", "Whether the draws scan every combination, or a sample of them."),
    ] = "auto"
    alpha: Annotated[float, Help("F", "The error rate at which a corrected p is significant.")] = SIGNIFICANCE
    scale: Annotated[
        str | None,
        Help("NAME", f"The scale that decides the verdict: {', '.join(SCALES)}. [default: all must agree]"),
    ] = None
    folds: Annotated[int, Help("N", "Cross-validation folds; 0 for none.")] = 10
    fold_column: Annotated[str | None, Help("NAME", "A column that gives each sample's fold.")] = None
    top: Annotated[int, Help("N", "Rows kept per order and per list, besides the interactions.")] = 1000
    pointwise: Annotated[int, Help("N", "Permutations for the leading rows' uncorrected p.")] = 0
    follow_up: Annotated[
        bool, Help("", "Skip the search for interactions, the verdicts and the cell tables.")
    ] = True
    seed: Annotated[int, Help("N", "The seed of every random choice.")] = 1
    condition: Annotated[
        tuple[str, ...], Help("NAMES", "Adjust for these variants or genes: A,B or a file of names.", "Trait")
    ] = ()
    anchor: Annotated[
        tuple[str, ...] | None, Help("NAMES", "Search these against all: A,B or a file of names.", TARGETED)
    ] = None
    between: Annotated[
        tuple[tuple[str, ...], tuple[str, ...]] | None,
        Help("A B", "Search one set against another; each is names or a file.", TARGETED, tuple[str, str]),
    ] = None
    combinations: Annotated[
        tuple[str | tuple[str, ...], ...] | None,
        Help("FILE", "Search only these combinations, one on each line.", TARGETED, list[Path]),
    ] = None
    exposure: Annotated[
        str | None, Help("NAME", "Search this column against all, or against --anchor.", TARGETED)
    ] = None
    screen: Annotated[int | None, Help("M", "Search only the M strongest SNPs.", TARGETED)] = None
    given: tuple[str, ...] = field(default=(), repr=False)
    """The settings that the user gave, even if at their defaults. Those are never overruled."""

    def __post_init__(self) -> None:
        _tidy(self, orders=_parse_orders(self.orders), given=tuple(sorted(self.given)))
        _check_choice("score", self.score, ("ig", "ba"))
        _check_choice("null", self.null, get_args(NullDraws))
        if self.scale is not None:
            _tidy(self, scale=str(self.scale).strip().lower())
            _check_choice("scale", self.scale, SCALES)
        _tidy(self, alpha=checked_alpha(self.alpha))
        least = {
            "n_permutations": 0,
            "folds": 0,
            "top": 1,
            "pointwise": 0,
            "seed": 0,
            "screen": max(self.orders),
        }
        for name in least:
            if (value := getattr(self, name)) is not None:
                if not least[name] <= value < 2**63 or value != int(value):
                    raise InputError(f"`{name}` must be a whole number from {least[name]}; got {value}.")
                _tidy(self, **{name: int(value)})
        if self.folds == 1:
            raise InputError("Cross-validation needs at least 2 folds; `folds=0` turns it off.")
        if len(given := self.restrictions) > 1 and given != ["anchor", "exposure"]:
            raise InputError(
                f"`{given[0]}` and `{given[1]}` each restrict the search; give only one of them."
            )
        self._tidy_targets()
        self._refuse_idle_settings()

    def _refuse_idle_settings(self) -> None:
        if self.scale and not (self.follow_up and max(self.orders) > 1):
            cause = "`order=1`" if self.follow_up else "`follow_up=False`"
            raise InputError(
                f"`scale` is that of the interaction test, and {cause} runs none. Leave one out."
            )
        if self.null == "sampled" and not self.n_permutations:
            raise InputError(
                '`null="sampled"` needs null draws, and `n_permutations=0` gives none. Leave one out.'
            )

    def _tidy_targets(self) -> None:
        def names(entries: Any) -> tuple[str, ...]:
            return tuple(map(str, as_tuple(entries)))

        _tidy(self, condition=names(self.condition))
        if self.anchor is not None:
            _tidy(self, anchor=names(self.anchor))
        if self.between is not None:
            if len(as_tuple(self.between)) != 2:
                raise InputError("`between` takes two sets of names.")
            _tidy(self, between=tuple(map(names, self.between)))
        if self.combinations is not None:
            entries = as_tuple(self.combinations)
            _tidy(
                self, combinations=tuple(str(e) if isinstance(e, str | Path) else names(e) for e in entries)
            )

    def was_given(self, name: str) -> bool:
        """Return whether the user asked for a setting's value, as opposed to leaving it at its default."""
        return name in self.given or getattr(self, name) != getattr(SearchSettings, name)

    @property
    def restrictions(self) -> list[str]:
        """The names of the settings that narrow this search."""
        names = ["screen", "anchor", "between", "combinations", "exposure"]
        return [name for name in names if getattr(self, name) is not None]


def _parse_orders(order: Any) -> tuple[int, ...]:
    """Return the orders, rising, that are given as `2`, `"1-4"`, `"1,3"` or a sequence of those."""
    try:
        spans = [
            part.split("-", 1) for part in split_names(order if isinstance(order, Iterable) else str(order))
        ]
        orders = {k for span in spans for k in range(int(span[0]), min(int(span[-1]), MAX_ORDER + 1) + 1)}
    except ValueError:
        orders = set()
    if not orders or min(orders) < 1 or max(orders) > MAX_ORDER:
        raise InputError(f"`order` must be from 1 to {MAX_ORDER}, such as 2 or 1-4; got {order!r}.")
    return tuple(sorted(orders))


POWER_REPLICATES, POWER_DRAWS = 100, 199
"""A power study's data sets for each point of its grid, and its null draws for each test."""
SET_TESTS = ("burden", "skat", "skato", "spa")


@dataclass(frozen=True)
class SetSettings:
    """The set tests to run. `gxgscan.set_tests` describes each field."""

    tests: Annotated[tuple[str, ...], Help("NAMES", "The tests to run.")] = SET_TESTS
    beta: Annotated[
        tuple[float, float], Help("A B", "Weight by this beta density of the MAF; 1 1 for none.")
    ] = (1.0, 25.0)
    n_permutations: Annotated[int, Help("N", "Null draws for SPA.")] = SearchSettings.n_permutations
    seed: Annotated[int, Help("N", "The seed of every random choice.")] = SearchSettings.seed


@dataclass(frozen=True)
class CohortFiles:
    """The files of one cohort, and how to read them."""

    genotypes: tuple[Path, ...]
    trait: TraitSettings
    selection: GenotypeSettings
    several: TraitSettings | None = None
    """If `trait` is one of several that are analysed together, the settings that name them all."""


@dataclass(frozen=True)
class RunConfig:
    """Everything that decides the result of a run from files."""

    cohort: CohortFiles
    qc: QcSettings
    search: SearchSettings
    collapse: CollapseSettings | None = None
    """None searches SNPs."""
    common: CommonSnpSettings = CommonSnpSettings()
    structure: StructureSettings = StructureSettings()
    snps: SnpSettings = SnpSettings()

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> RunConfig:
        """Return the configuration of which `as_json` made `record`."""
        files = record["cohort"]
        return cls(
            CohortFiles(
                _paths(files["genotypes"]),
                TraitSettings(**files["trait"]),
                GenotypeSettings(**files["selection"]),
                files["several"] and TraitSettings(**files["several"]),
            ),
            QcSettings(**record["qc"]),
            SearchSettings(**record["search"]),
            record["collapse"] and CollapseSettings(**record["collapse"]),
            CommonSnpSettings(**record["common"]),
            StructureSettings(**record["structure"]),
            SnpSettings(**record["snps"]),
        )


LARGE_RUNS = "Large runs"
MIN_COUNT_HELP = "Show no count of under N people in the report. [default: protect the trait of under 5]"
SAVE_BURDENS_HELP = "Also write burdens.tsv: each sample's burdens or genotypes, trait and covariates."


@dataclass(frozen=True)
class Execution:
    """Where a search runs and is saved. None of it changes a result. `gxgscan.scan` describes each field."""

    out: Annotated[Path | None, Help("DIR", "The folder to write.")] = None
    force: Annotated[bool, Help("", "Replace the finished run in --out.")] = False
    report: Annotated[bool, Help("", "Write the tables alone, with no report or figures.")] = True
    threads: Annotated[int | None, Help("N", "Threads. [default: the CPUs this process may use]")] = None
    min_count: Annotated[int | None, Help("N", MIN_COUNT_HELP)] = None
    save_burdens: Annotated[bool, Help("", SAVE_BURDENS_HELP)] = False
    dry_run: Annotated[bool, Help("", "Print counts, time and memory, then stop.", LARGE_RUNS)] = False
    resume: Annotated[bool, Help("", "Continue the stopped run in --out.", LARGE_RUNS)] = False
    part: Annotated[
        tuple[int, int] | None,
        Help("I/N", "Search part I of N, from 1. Join them with gxgscan merge.", LARGE_RUNS, str),
    ] = None
    max_hours: Annotated[
        float, Help("H", "Refuse a search that is estimated to take longer.", LARGE_RUNS)
    ] = 24.0
    max_memory_gb: Annotated[
        float | None,
        Help("GB", "Refuse a search that needs more. [default: what this job may use]", LARGE_RUNS),
    ] = None
    merge: Sequence[Path] = ()
    """Folders of finished parts, which are joined in place of searching."""
    client: Client | None = None
    progress: Progress | None = None
    messages: Callable[[str], None] | None = None
    """It is called with each message that the command line shows while it works."""

    def __post_init__(self) -> None:
        _tidy(self, out=self.out and Path(self.out), merge=_paths(self.merge))
        if self.part is not None:
            text = self.part if isinstance(self.part, str) else "/".join(map(str, as_tuple(self.part)))
            found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
            if not found or not 1 <= int(found[1]) <= int(found[2]):
                raise InputError(f"`part` must be I/N with I from 1 to N, such as 3/10; got {self.part!r}.")
            _tidy(self, part=(int(found[1]), int(found[2])))
        if (self.part or self.resume) and not (self.out or self.dry_run):
            raise InputError("`part` and `resume` need the folder that holds the saved work: add `out`.")
        if self.save_burdens and not (self.out or self.dry_run):
            raise InputError(
                "`save_burdens` writes into the run folder: add `out`, or use Features.to_frame."
            )
        if self.part and self.merge:
            raise InputError("`merge` joins finished parts, so it cannot go with `part`.")
        for name in ("max_hours", "max_memory_gb"):
            if not (getattr(self, name) or 0) >= 0:
                raise InputError(f"`{name}` must be a number from 0; got {getattr(self, name)}.")
        if self.min_count is not None:
            if not self.min_count >= FEWEST_PEOPLE or self.min_count % 1:
                raise InputError(
                    f"`min_count` must be a whole number from {FEWEST_PEOPLE}; got {self.min_count}."
                )
            _tidy(self, min_count=int(self.min_count))

    def say(self, message: str) -> None:
        if self.messages:
            self.messages(message)

    def report_progress(self, stage: str, share: float) -> None:
        if self.progress:
            self.progress(stage, share)

    @property
    def n_parts(self) -> int:
        return self.part[1] if self.part else 1
