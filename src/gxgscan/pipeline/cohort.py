"""The files of one cohort, and how to read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.data import Trait
from gxgscan.errors import InputError
from gxgscan.io.genotypes import Genotypes, read_genotypes
from gxgscan.io.sample_tables import read_sample_table
from gxgscan.io.tables import examples, match_name
from gxgscan.io.text import FilePath
from gxgscan.io.traits import read_column, read_trait


@dataclass(frozen=True)
class Cohort:
    genotypes: Sequence[str | Path]
    pheno: FilePath | None
    """None takes the trait from the genotype file."""
    trait: dict[str, Any]
    """Keyword arguments of `read_trait`."""
    selection: dict[str, Any]
    """Keyword arguments of `read_genotypes`."""

    def open(self, threads: int | None = None, columns: Sequence[str] = ()) -> tuple[Genotypes, Trait]:
        """The genotypes and the trait. `columns` are others that a one-table input holds besides SNPs."""
        genotypes = read_genotypes(self.genotypes, not_genotypes=columns, threads=threads, **self.selection)
        return genotypes, read_trait(self.pheno or genotypes, **self.trait)

    def column(self, name: str, genotypes: Genotypes) -> pd.Series[Any]:
        """A column by sample ID, from the covariates' table if it has one, else from the trait's."""
        covar, id_column = self.trait.get("covar"), self.trait.get("id_column")
        if covar and match_name(name, read_sample_table(covar, id_column=id_column).names):
            return read_column(covar, name, id_column=id_column)
        return read_column(self.pheno or genotypes, name, id_column=id_column)


def only_samples(trait: Trait, samples: pd.Index[str], reason: str) -> Trait:
    """The trait without its samples that are not among `samples`. They are listed under `reason`."""
    kept = trait.samples.isin(samples)
    if not kept.any():
        raise InputError(
            f"No sample is left, since for each {reason}. IDs are matched as text: the trait has "
            f"{examples(trait.samples)}, and the other input has {examples(samples) or 'none'}."
        )
    dropped = pd.DataFrame({"kind": "sample", "id": trait.samples[~kept], "reason": reason}, dtype="str")
    excluded = pd.concat([trait.excluded, dropped], ignore_index=True)
    return replace(trait.for_samples(trait.samples[kept]), excluded=excluded)
