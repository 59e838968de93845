"""Every setting, with its type, its default and its line of help.

The command line makes its options from these classes, the Python functions take their defaults from them,
and `run.json` records them. A field's name is its keyword in Python.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gxgscan.settings.execution import (
    FEWEST_PEOPLE as FEWEST_PEOPLE,
    LARGE_RUNS as LARGE_RUNS,
    MIN_COUNT_HELP as MIN_COUNT_HELP,
    SAVE_BURDENS_HELP as SAVE_BURDENS_HELP,
    Execution as Execution,
)
from gxgscan.settings.features import (
    COMMON_MAF as COMMON_MAF,
    RARE_MAF as RARE_MAF,
    SINGLETON as SINGLETON,
    WHERE_HELP as WHERE_HELP,
    CollapseSettings as CollapseSettings,
    CommonSnpSettings as CommonSnpSettings,
    Scheme as Scheme,
    SnpSettings as SnpSettings,
    Subsets as Subsets,
)
from gxgscan.settings.fields import (
    FilePath as FilePath,
    Help as Help,
    Progress as Progress,
    as_json as as_json,
    as_paths as as_paths,
    as_tuple as as_tuple,
    checked_alpha as checked_alpha,
    split_names as split_names,
)
from gxgscan.settings.reading import (
    GenotypeSettings as GenotypeSettings,
    QcSettings as QcSettings,
    StructureSettings as StructureSettings,
    TraitSettings as TraitSettings,
)
from gxgscan.settings.search import (
    HUB_ROWS as HUB_ROWS,
    MAPPED_FEATURES as MAPPED_FEATURES,
    MAX_ORDER as MAX_ORDER,
    POWER_DRAWS as POWER_DRAWS,
    POWER_REPLICATES as POWER_REPLICATES,
    SCALES as SCALES,
    SET_TESTS as SET_TESTS,
    SIGNIFICANCE as SIGNIFICANCE,
    SMALLEST_P as SMALLEST_P,
    TARGETED as TARGETED,
    UPPER_QUANTILE as UPPER_QUANTILE,
    Z_95 as Z_95,
    NullMethod as NullMethod,
    SearchSettings as SearchSettings,
    SetSettings as SetSettings,
)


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
    common: CommonSnpSettings = field(default_factory=CommonSnpSettings)
    structure: StructureSettings = field(default_factory=StructureSettings)
    snps: SnpSettings = field(default_factory=SnpSettings)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> RunConfig:
        """Return the configuration of which `as_json` made `record`."""
        files = record["cohort"]
        return cls(
            CohortFiles(
                as_paths(files["genotypes"]),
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
