"""Test a finished run's hits, and only those, in a second cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gxgscan.analysis import analyse
from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features.arrays import Matrix
from gxgscan.inputs import Inputs, in_memory
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.sample_tables import rename_samples
from gxgscan.io.traits import align, read_trait
from gxgscan.replication.outcome import Replication, retest_hits
from gxgscan.replication.transfer import gene_files, transfer_columns, transfer_variants, with_first_exposure
from gxgscan.result import Result
from gxgscan.result.account import describe_trait
from gxgscan.result.rows import by_interest, combinations_of, is_proxy
from gxgscan.result.words import counted
from gxgscan.search import Ranking
from gxgscan.settings import Execution, FilePath, Progress, QcSettings, SearchSettings

__all__ = ["Replication", "replicate", "trait_keywords"]

HITS = ["interaction", "linked", "associated", "unresolved"]
ROWS_WITHOUT_A_HIT = 10


def replicate(
    result: Result,
    genotypes: Genotypes | Features | Matrix,
    trait: Trait | pd.DataFrame | pd.Series[Any] | ArrayLike,
    *,
    covariates: ArrayLike | pd.DataFrame | None = None,
    top: int | None = None,
    genes: FilePath | Sequence[FilePath] | None = None,
    same_variants: bool = False,
    exposure: ArrayLike | pd.Series[Any] | None = None,
    qc: QcSettings | None = None,
    progress: Progress | None = None,
) -> Replication:
    """Test a run's hits in a second cohort, with the run's settings, alleles and chosen variants.

    Each signal is one hit, which is tested by its lead. A hit replicates if its interaction test (for one
    feature, its main effect) passes Holm's correction over the hits, and its cells depart from the lower
    orders in the same direction as before.

    Parameters
    ----------
    result
        From `scan` or `load`.
    genotypes
        The second cohort, which must share no one with the first. It comes from `read_genotypes`; or it is
        a DataFrame or matrix as `scan` takes it, whose columns are named and coded as the run's features.
    trait, covariates
        From `read_trait`; or a DataFrame with the run's trait and covariates; or, as in `scan`, a value
        for each sample and samples x covariates.
    top
        Test this many leading rows, significant or not. By default, each signal's lead, and every other
        significant row that is no proxy and that lower orders do not explain; or the ten leading rows if
        there is none.
    genes
        Gene files for the second cohort. By default, those of the run.
    same_variants
        Whether to leave the second cohort's own rare variants out of the burdens.
    exposure
        Each sample's category, if the run had an exposure.
    qc
        By default, that of the run.
    progress
        It is called with a stage's name and the share of it that is done.

    Returns
    -------
    Replication
        `.table` has a row for each hit, `.variants` says what became of each variant, and `.save(folder)`
        writes both.
    """
    hits, notes = _choose_hits(result, top)
    combinations = tuple(combinations_of(hits))
    exposure_name = result.run["settings"].get("exposure")
    if (exposure_name is None) != (exposure is None):
        cause = f"searched against {exposure_name}: give" if exposure_name else "had no exposure: leave out"
        raise InputError(f"The run {cause} the second cohort's `exposure`.")
    condition = tuple(result.record.condition)
    names = [name for name in dict.fromkeys(sum(combinations, ()) + condition) if name != exposure_name]
    qc = qc or QcSettings(**result.run["settings"].get("qc", {}))
    if isinstance(trait, pd.DataFrame):
        trait = read_trait(trait, **trait_keywords(result))
    if isinstance(genotypes, Genotypes):
        if not isinstance(trait, Trait) or covariates is not None:
            raise InputError("With genotype files, give the trait and its covariates from read_trait.")
        transfer = partial(transfer_variants, result, names, genotypes, qc, genes, same_variants, progress)
        aligned = (
            {}
            if exposure is None
            else {"exposure": align(exposure, trait.samples, "The exposure", labelled=True)}
        )
        trait = rename_samples(trait, genotypes.samples, genotypes.own_table)
        columns = {role: column.set_axis(trait.samples) for role, column in aligned.items()}
        paths = [*genotypes.inputs, *gene_files(result, genes)]
        inputs = Inputs(trait, transfer, columns, paths=paths, genotypes=[genotypes])
    else:
        inputs = in_memory(
            genotypes, trait, {} if exposure is None else {"exposure": exposure}, covariates=covariates
        )
        given = inputs.make_features
        inputs = replace(
            inputs, make_features=lambda analysed: transfer_columns(result, names, given(analysed))
        )
    _check_same_trait(result, inputs.trait)
    if exposure_name:
        without, column = inputs.make_features, inputs.columns["exposure"]
        inputs = replace(
            inputs, make_features=lambda analysed: with_first_exposure(result, without(analysed), column)
        )

    def conclude(ranking: Ranking) -> Replication:
        features, model = ranking.plan.features, ranking.plan.data.model
        # The hits are searched as a list of combinations, which is no list that the user gave.
        reading = [note for note in features.counts["notes"] if not note.startswith("--combinations")]
        record = {
            "first_run": {name: result.run.get(name) for name in ["command", "fingerprint"]},
            "directory": str(Path.cwd()),
            "inputs": [str(path) for path in inputs.paths],
            "trait": describe_trait(ranking.plan.trait),
            "qc": asdict(qc),
            "counts": {name: count for name, count in features.counts.items() if name != "notes"},
            "notes": notes + reading,
        }
        excluded = pd.concat([features.excluded, model.excluded])
        return Replication(retest_hits(result, hits, features, model), features.variants, excluded, record)

    settings = SearchSettings(
        combinations=combinations, condition=condition, n_permutations=0, folds=0, follow_up=False
    )
    outcome = analyse(inputs, settings, Execution(), conclude)
    assert isinstance(outcome, Replication)
    return outcome


def trait_keywords(result: Result, *, with_covariates: bool = True) -> dict[str, Any]:
    """Return the keywords with which `read_trait` reads a run's trait from a second cohort's table."""
    run = result.run
    typed = run["recipe"]["cohort"]["trait"] if "recipe" in run else {"trait": run["trait"]["name"]}
    kept = ["trait", "trait_type", "case"] + ["categorical"] * with_covariates
    return {name: typed[name] for name in kept if name in typed} | {
        "covariates": run["settings"]["covariates"]
    }


def _choose_hits(result: Result, top: int | None) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows to test, and sentences about any that were added or left out."""
    if result.cells.empty:
        raise InputError(
            "This run has no cell tables to compare with. Run it again without `follow_up=False`."
        )
    if top is not None and top < 1:
        raise InputError(f"`top` must be a whole number from 1; got {top}.")
    rows, described = by_interest(result.table, result.signals), set(combinations_of(result.cells))
    has_cells = np.array([names in described for names in combinations_of(rows)])
    proxies = is_proxy(rows, result.signals)
    is_hit, notes = (rows["verdict"].isin(HITS) & ~proxies).to_numpy(), []
    if top is None and proxies.any():
        left = counted(int(proxies.sum()), "proxy", "proxies")
        notes.append(f"Each signal was tested once, by its lead, which leaves out {left}.")
    if top is None and not is_hit.any():
        top = min(ROWS_WITHOUT_A_HIT, int(has_cells.sum()))
        notes.append(f"The run has no hit, so its {counted(top, 'leading row')} were tested.")
    hits = rows[has_cells].head(top) if top else rows[has_cells & is_hit]
    if left_out := min(top or int(is_hit.sum()), len(rows)) - len(hits):
        notes.append(f"The run saved no cell table for {counted(left_out, 'weaker row')}, left out here.")
    return hits.reset_index(drop=True), notes


def _check_same_trait(result: Result, trait: Trait) -> None:
    first, family = result.run["trait"], result.record.family.name
    if trait.family.name != family:
        raise InputError(f"The run's trait was {family}, and {trait.name} is not. Give the same trait.")
    if trait.case_label and (trait.case_label, trait.control_label) == (
        first["control_label"],
        first["case_label"],
    ):
        raise InputError(
            f"The run took {first['case_label']} for a case, and here that marks a control. "
            f'Give `case="{first["case_label"]}"`, or recode the trait.'
        )
