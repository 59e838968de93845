"""The files from which a run takes its samples' ancestry and kinship, if not from its own genotypes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gxgscan.errors import InputError
from gxgscan.io.genotypes import Genotypes, read_genotypes
from gxgscan.io.text import file_and_sheet
from gxgscan.settings import FilePath, StructureSettings

StructureKeyword: TypeAlias = Genotypes | FilePath | Sequence[FilePath] | bool | None
"""What `structure=` takes in Python: other genotypes, opened or not; or False to estimate nothing."""


class StructureFiles(NamedTuple):
    """The settings of sample structure, with the files that they name opened."""

    settings: StructureSettings = StructureSettings()
    genotypes: Genotypes | None = None
    """The other genotypes of the same samples, if any were given."""

    @classmethod
    def opened(
        cls, settings: StructureSettings, threads: int | None = None, chr_set: int | None = None
    ) -> StructureFiles:
        """Open the files that the settings name. One that is absent is refused before any long work."""
        for name, path in [("kinship", settings.kinship), ("loco", settings.loco)]:
            if path and not file_and_sheet(path)[0].is_file():
                raise InputError(f"The `{name}` file {path} does not exist. Check its name and folder.")
        if not settings.structure:
            return cls(settings)
        return cls(settings, read_genotypes(settings.structure, chr_set=chr_set, threads=threads))

    @classmethod
    def from_keywords(
        cls, structure: StructureKeyword, kinship: FilePath | None, loco: FilePath | None
    ) -> StructureFiles:
        """Do the same for the keywords of a Python function."""
        paths: Sequence[object] = structure if isinstance(structure, list | tuple) else [structure]
        if isinstance(structure, Genotypes | bool | None):
            paths = []
        if not all(isinstance(each, str | os.PathLike) for each in paths):
            raise InputError(
                "`structure` must be genotype files, what read_genotypes returns, or False; "
                f"got a {type(structure).__name__}."
            )
        files = cls.opened(StructureSettings(paths, kinship, loco, estimate=structure is not False))  # type: ignore[arg-type]
        return files._replace(genotypes=structure) if isinstance(structure, Genotypes) else files

    @property
    def paths(self) -> list[Path]:
        """Every file that is named."""
        tables = [file_and_sheet(path)[0] for path in (self.settings.kinship, self.settings.loco) if path]
        return [*(self.genotypes.inputs if self.genotypes else []), *tables]
