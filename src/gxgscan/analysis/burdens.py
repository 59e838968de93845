"""`burdens.tsv`: the data behind a run, with a row for each sample, so that a hit can be checked in R."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from gxgscan.assembly.tables import observed_features
from gxgscan.data import Trait
from gxgscan.models.cox import had_event
from gxgscan.result import Result, save_folder, write_tsv
from gxgscan.result.folder import BURDENS_FILE, BURDENS_RECORD
from gxgscan.result.rows import by_interest, combinations_of
from gxgscan.search import SearchPlan
from gxgscan.settings import MAPPED_FEATURES

MAX_CELLS = 20_000_000
"""A larger table keeps only the features of the leading rows, and at least `MAPPED_FEATURES` of them."""


def most_features(n_samples: int) -> int:
    """Return the number of features that the table can hold."""
    return max(MAX_CELLS // n_samples, MAPPED_FEATURES)


def save_burdens(result: Result, plan: SearchPlan, folder: Path) -> str:
    """Write the table and a record of what its columns are. Return a sentence about it for the user."""
    names = searched = result.features["feature"].tolist()
    most = most_features(plan.data.n_samples)
    if len(searched) > most:
        leading = combinations_of(by_interest(result.table, result.signals))
        names = list(dict.fromkeys(name for row in leading for name in row))[:most]
    parts = _trait_columns(plan.trait) | {"features": observed_features(plan).to_frame(names)}
    table = pd.concat([each.reset_index(drop=True) for each in parts.values()], axis=1)
    table.columns = _made_unique(list(map(str, table.columns)))
    columns = iter(table.columns)
    record = {role: [next(columns) for _ in each.columns] for role, each in parts.items()}
    with save_folder(folder / BURDENS_RECORD, record, force=True) as staging:
        write_tsv(table, staging / BURDENS_FILE)
    which = "every feature" if names is searched else f"the {len(names):,} features of the leading rows"
    return f"{folder / BURDENS_FILE} has {which}. It holds individuals' data, so guard it like the genotypes."


def _trait_columns(trait: Trait) -> dict[str, pd.DataFrame]:
    """Return the columns that are no features, by their role."""
    outcome = pd.DataFrame({trait.name: trait.values})
    if trait.event:  # A censored time is held as a negative value.
        outcome = outcome.abs().assign(**{trait.event: had_event(trait.values).astype(int)})
    loco = (
        {"loco": trait.structure.whole_prediction} if trait.structure and trait.structure.predictions else {}
    )
    return {
        "id": pd.DataFrame({"IID": trait.samples}),
        "trait": outcome,
        "covariates": trait.covariates,
        "structure": pd.DataFrame({**trait.structure.terms, **loco} if trait.structure else {}),
        "offset": pd.DataFrame({} if trait.offset is None else {"offset": trait.offset}),
    }


def _made_unique(names: list[str]) -> list[str]:
    """Number the earlier of two equal names, so that a feature keeps its own beside its `condition` term."""
    taken: dict[str, None] = {}
    for name in reversed(names):
        free, number = name, 0
        while free in taken:
            number += 1
            free = f"{name}.{number}"
        taken[free] = None
    return list(reversed(taken))
