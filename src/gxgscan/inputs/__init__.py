"""The inputs of a run, opened from files or taken from memory, in the one form that `analyse` takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.data import Features, Trait
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.structure_files import StructureFiles


@dataclass(frozen=True)
class Inputs:
    """A trait, and a way to make features on the samples that are left to analyse."""

    trait: Trait
    make_features: Callable[[Trait], Features]
    """It decodes the genotypes, applies QC and collapses them. It may drop more samples, but adds none."""
    columns: dict[str, pd.Series[Any]] = field(default_factory=dict)
    """The "exposure" and the "folds", if given, by sample ID. A sample whose value is NaN is not analysed."""
    genes_against_snps: bool = False
    """Whether to search only pairs of a gene and a SNP, unless the settings restrict the search."""
    paths: Sequence[Path] = ()
    """Every file that is read."""
    origin: dict[str, Any] = field(default_factory=dict)
    """The entries of `run.json` that say where the inputs came from."""
    seconds: float = 0.0
    """The time that opening them took."""
    genotypes: Sequence[Genotypes] = ()
    """The files in which to find a variant of `condition` that is no feature."""
    structure: StructureFiles = field(default_factory=StructureFiles)

    def analysed_trait(self) -> Trait:
        """Return the trait on the samples that have every column."""
        trait = self.trait
        for column in self.columns.values():
            trait = trait.only_samples(
                trait.samples.difference(column.index[column.isna()]), f"{column.name} is missing"
            )
        return trait
