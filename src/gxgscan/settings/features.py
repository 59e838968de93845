"""The settings that turn variants into features: burdens, SNPs, or both."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from gxgscan.errors import InputError
from gxgscan.settings.fields import (
    Help,
    as_paths,
    as_tuple,
    check_choice,
    set_fields,
    split_names,
)

Scheme = Literal["maf", "functional", "conservation", "effect"]
Subsets = Literal["variants", "domains", "consequences"]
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
        set_fields(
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
        check_choice("scheme", self.scheme, get_args(Scheme))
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
class SnpSettings:
    """How SNPs are labelled and chosen. These are the keywords of `snp_features`."""

    genes: Annotated[
        tuple[str, ...], Help("FILE", "Label the SNPs with these genes, and test each pair of genes.")
    ] = ()
    where: Annotated[str | None, Help("EXPRESSION", WHERE_HELP)] = None

    def __post_init__(self) -> None:
        set_fields(self, genes=tuple(map(os.fspath, as_tuple(self.genes))))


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
        set_fields(
            self, common_snps=as_paths(self.common_snps), common_extract=as_paths(self.common_extract) or None
        )
        if not self.common_snps and (self.common_maf is not None or self.common_extract):
            raise InputError("`common_maf` and `common_extract` need the SNPs' genotypes: add `common_snps`.")
