"""A finished scan, in memory and as a run folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.result import printing
from gxgscan.result.files import claim_folder, save_folder
from gxgscan.result.folder import OPTIONAL_FILES, TABLE_FILES, load_run, save_run
from gxgscan.result.record import Record
from gxgscan.result.staging import check_not_input, write_atomically
from gxgscan.result.tsv import read_tsv, write_tsv

__all__ = [
    "Record",
    "Result",
    "check_not_input",
    "claim_folder",
    "load",
    "read_tsv",
    "save_folder",
    "write_atomically",
    "write_tsv",
]


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A finished scan. It holds no individual's genotypes or trait values."""

    table: pd.DataFrame
    """One row per kept combination, by order and then by falling score."""
    features: pd.DataFrame
    """One row per feature searched, with its own score and adjusted p."""
    null: pd.DataFrame
    """The largest score of each order in each draw."""
    cells: pd.DataFrame
    """The cell tables of the leading rows."""
    effects: pd.DataFrame
    """Effect sizes and checks of the leading rows."""
    pairs: pd.DataFrame
    """Every pair among the leading features, for the map and the heat map."""
    variants: pd.DataFrame
    """The variants behind each feature."""
    excluded: pd.DataFrame
    """Each dropped sample, variant, feature or covariate, with its reason."""
    run: dict[str, Any]
    """The contents of `run.json`: versions, settings, inputs, counts, best models and seconds."""
    signals: pd.DataFrame
    """One row per independent signal, strongest first. It is empty for a run of format 1."""
    checks: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    """For each signal, its p on each scale and under each check. Like those below, it may be empty."""
    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    """Each signal's effect in each ancestry group, and in each category of a covariate."""
    variant_counts: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    """For each signal, the carriers of each variant behind its lead."""
    statistics: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    """In a targeted search, the effect, standard error, counts and p of every combination."""
    calibration: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    """The interaction test on a random sample of the combinations, for the QQ plot."""
    gene_pairs: pd.DataFrame = field(default_factory=pd.DataFrame, kw_only=True)
    """If SNPs were labelled by gene, one corrected p for each pair of genes."""

    @property
    def record(self) -> Record:
        """The main entries of `run`, as typed attributes."""
        return Record.from_run(self.run)

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write the run folder, whole or not at all.

        Parameters
        ----------
        folder
            Made if it does not exist. The run's inputs, and files that gxgscan did not write or that
            were changed since, are never touched.
        force
            Replace a finished run that is already there, and remove its report.
        """
        tables, record = {name: getattr(self, name) for name in TABLE_FILES | OPTIONAL_FILES}, self.record
        inputs = [Path(record.directory, path) for path in record.inputs]
        save_run(Path(folder), tables, self.run, force=force, inputs=inputs)

    def __repr__(self) -> str:
        return printing.as_text(self)

    def _repr_html_(self) -> str:
        return printing.as_html(self)


def load(folder: str | Path) -> Result:
    """Open the run folder that a command or `Result.save` wrote, in this or any earlier version.

    Parameters
    ----------
    folder
        The folder that holds `run.json`.

    Returns
    -------
    Result
        The run's tables and record, with names as text and numbers to the last digit.
    """
    tables, run = load_run(Path(folder))
    return Result(**tables, run=run)
