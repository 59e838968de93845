"""The files of one cohort, and how to read them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gxgscan.data import Trait
from gxgscan.io.genotypes import Genotypes, read_genotypes
from gxgscan.io.traits import read_trait


@dataclass(frozen=True)
class Cohort:
    genotypes: list[Path]
    pheno: Path | None
    """None takes the trait from the genotype file."""
    trait: dict[str, Any]
    """Keyword arguments of `read_trait`."""
    selection: dict[str, Any]
    """Keyword arguments of `read_genotypes`."""

    def open(self, threads: int | None = None) -> tuple[Genotypes, Trait]:
        genotypes = read_genotypes(self.genotypes, threads=threads, **self.selection)
        return genotypes, read_trait(self.pheno or genotypes, **self.trait)
