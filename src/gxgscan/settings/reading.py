"""The settings that say what is read: the trait, the genotypes, their QC and the samples' structure."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from gxgscan.errors import InputError
from gxgscan.settings.fields import (
    Help,
    as_paths,
    set_fields,
    split_names,
)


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
        set_fields(self, covariates=split_names(self.covariates), categorical=split_names(self.categorical))
        set_fields(self, covar=as_paths(self.covar))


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
            set_fields(self, **{name: as_paths(getattr(self, name)) or None})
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
        set_fields(self, structure=as_paths(self.structure))
        for name in ("kinship", "loco"):
            if not isinstance(path := getattr(self, name), str | os.PathLike | None):
                raise InputError(f"`{name}` must be the path of a file; got a {type(path).__name__}.")
            set_fields(self, **{name: None if path is None else Path(path)})
        if self.structure and not self.estimate:
            raise InputError(
                "`structure=False` would ignore the genotypes of `structure`. Give only one of them."
            )
