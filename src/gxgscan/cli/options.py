"""The options that commands share. A command takes one by annotating a parameter with it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gxgscan.cli.groups import Group, Keywords
from gxgscan.settings import (
    MIN_COUNT_HELP,
    CohortFiles,
    GenotypeSettings,
    QcSettings,
    SearchSettings,
    StructureSettings,
    TraitSettings,
)

QC_HEADING = "Quality control"

GenotypeFiles = Annotated[
    list[Path],
    Argument(metavar="GENOTYPES...", help="VCF, BCF, PLINK bed, pgen or ped, BGEN, or a table of samples."),
]
RunFolder = Annotated[Path, Argument(metavar="DIR", help="The --out folder of a finished run.")]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The folder to write.")]
Force = Annotated[bool, Option("--force", help="Replace this command's earlier output in --out.")]
NoReport = Annotated[bool, Option("--no-report", help="Write the tables alone, with no report or figures.")]
MinCount = Annotated[int | None, Option("--min-count", metavar="N", help=MIN_COUNT_HELP)]
Seed = Annotated[int, Option("--seed", metavar="N", help="The seed of every random choice.")]
SEED = SearchSettings.seed
Threads = Annotated[
    int | None,
    Option("--threads", metavar="N", min=1, help="Threads. [default: the CPUs this process may use]"),
]
Selection = Annotated[Keywords, Group(GenotypeSettings, "Samples and variants")]
StructureOptions = Annotated[Keywords, Group(StructureSettings, "Ancestry and relatives")]
GeneQc = Annotated[Keywords, Group(QcSettings.for_genes(), QC_HEADING)]


@dataclass(frozen=True)
class CohortOptions:
    genotypes: GenotypeFiles
    trait: Annotated[Keywords, Group(TraitSettings, "Trait")]
    selection: Selection

    def files(self, **trait_defaults: Any) -> CohortFiles:
        trait = TraitSettings(**trait_defaults | self.trait)
        return CohortFiles(tuple(self.genotypes), trait, GenotypeSettings(**self.selection))


def structure_keywords(typed: Keywords) -> Keywords:
    """Return the options of `StructureOptions` as the keywords of a Python function."""
    settings = StructureSettings(**typed)
    structure = settings.structure or settings.estimate
    return {"structure": structure, "kinship": settings.kinship, "loco": settings.loco}


def given(group: Any) -> Keywords:
    """Return the fields of a dataclass of options that have a value, as keywords for the library."""
    return {name: value for name, value in asdict(group).items() if value is not None}
