"""Test a finished run's hits, and only those, in a second cohort."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gxgscan.analysis import analyse
from gxgscan.assembly import assemble_result
from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.execution import Tasks
from gxgscan.features.arrays import Matrix
from gxgscan.features.targets import FeatureFinder
from gxgscan.inputs import Inputs
from gxgscan.inputs.memory import in_memory
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.sample_tables import rename_samples
from gxgscan.io.structure_files import StructureFiles, StructureKeyword
from gxgscan.io.text import existing_files
from gxgscan.io.traits import align, read_trait
from gxgscan.replication.outcome import Replication, retest_hits
from gxgscan.replication.transfer import (
    gene_files,
    transfer_columns,
    transfer_variants,
    variant_outcomes,
    with_first_exposure,
)
from gxgscan.result import Result
from gxgscan.result.overview import describe_trait
from gxgscan.result.rows import by_interest, combinations_of, is_proxy
from gxgscan.result.words import counted
from gxgscan.search import Ranking
from gxgscan.settings import Execution, FilePath, Progress, QcSettings, SearchSettings, as_tuple

__all__ = ["Replication", "replicate", "trait_keywords"]

HITS = ["interaction", "linked", "scale-dependent", "confounded", "associated", "unresolved"]
ROWS_WITHOUT_A_HIT = 10


def replicate(
    result: Result,
    genotypes: Genotypes | Features | Matrix,
    trait: Trait | pd.DataFrame | pd.Series[Any] | ArrayLike,
    *,
    covariates: ArrayLike | pd.DataFrame | None = None,
    event: ArrayLike | pd.Series[Any] | None = None,
    top: int | None = None,
    combinations: FilePath | Sequence[FilePath | Sequence[str]] | None = None,
    alpha: float | None = None,
    genes: FilePath | Sequence[FilePath] | None = None,
    same_variants: bool = False,
    exposure: ArrayLike | pd.Series[Any] | None = None,
    structure: StructureKeyword = None,
    kinship: FilePath | None = None,
    loco: FilePath | None = None,
    qc: QcSettings | None = None,
    threads: int | None = None,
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
    trait, covariates, event
        From `read_trait`; or a DataFrame with the run's trait and covariates; or, as in `scan`, a value
        for each sample, samples x covariates, and for a time whether it ended in the event.
    top
        Test this many leading rows, significant or not. By default, each signal's lead, and every other
        significant row that is no proxy and that lower orders do not explain; or the ten leading rows if
        there is none.
    combinations
        Test these instead, whatever the run found: sequences of its features' names, or a file with one
        combination on each line.
    alpha
        The error rate. By default, that of the run.
    genes
        Gene files for the second cohort. By default, those of the run.
    same_variants
        Whether to leave the second cohort's own rare variants out of the burdens.
    exposure
        Each sample's category or value, if the run had an exposure.
    structure, kinship, loco
        The second cohort's, as in `scan`. By default its ancestry and kinship come from its genotypes.
    qc
        By default, that of the run.
    threads
        By default, the CPUs that this process may use.
    progress
        It is called with a stage's name and the share of it that is done.

    Returns
    -------
    Replication
        `.table` has a row for each hit, `.variants` says what became of each variant, and `.save(folder)`
        writes both.
    """
    if top is not None and combinations is not None:
        raise InputError("`top` and `combinations` each say which rows to test; give only one of them.")
    hits, notes = _choose_hits(result, top) if combinations is None else _named_hits(result, combinations)
    first, listed = result.record, tuple(combinations_of(hits))
    if (first.exposure is None) != (exposure is None):
        cause = f"searched against {first.exposure}: give" if first.exposure else "had no exposure: leave out"
        raise InputError(f"The run {cause} the second cohort's `exposure`.")
    settings = SearchSettings(
        combinations=listed,
        condition=tuple(first.condition),
        n_permutations=0,
        folds=0,
        alpha=first.alpha if alpha is None else alpha,
        scale=first.scale if max(map(len, listed)) > 1 else None,
    )
    names = [name for name in dict.fromkeys(chain(*listed, first.condition)) if name != first.exposure]
    qc, files = qc or QcSettings(**first.qc or {}), StructureFiles.from_keywords(structure, kinship, loco)
    if isinstance(trait, pd.DataFrame):
        trait = read_trait(trait, **trait_keywords(result))
    columns = {} if exposure is None else {"exposure": exposure}
    if isinstance(genotypes, Genotypes):
        if not isinstance(trait, Trait) or covariates is not None or event is not None:
            raise InputError("With genotype files, give the trait and its covariates from read_trait.")
        options: dict[str, Any] = {
            "qc": qc,
            "genes": genes,
            "same_variants": same_variants,
            "structure": files,
        }
        transfer = partial(transfer_variants, result, names, genotypes, progress=progress, **options)
        inputs = _from_files(genotypes, trait, columns, transfer, gene_files(result, genes))
    else:
        given = in_memory(genotypes, trait, columns, covariates=covariates, event=event)
        inputs = replace(
            given, make_features=lambda each: transfer_columns(result, names, given.make_features(each))
        )
    _check_same_trait(result, inputs.trait)
    paths = [
        *inputs.paths,
        *files.paths,
        *existing_files([each for each in as_tuple(combinations) if isinstance(each, str | Path)]),
    ]
    inputs = replace(inputs, structure=files, paths=paths)
    if first.exposure:
        without, column = inputs.make_features, inputs.columns["exposure"]
        inputs = replace(
            inputs, make_features=lambda each: with_first_exposure(result, without(each), column)
        )
    execution = Execution(threads=threads, progress=progress)

    def conclude(ranking: Ranking) -> Replication:
        features, model, analysed = ranking.plan.features, ranking.plan.data.model, ranking.plan.trait
        second = assemble_result(ranking, execution, Tasks(ranking.plan.data.threads, progress))
        # The hits are searched as a list of combinations, which is no list that the user gave.
        reading = [note for note in features.counts["notes"] if not note.startswith("--combinations")]
        found = analysed.structure.record if analysed.structure else {"sentences": []}
        record = {
            "first_run": {name: result.run.get(name) for name in ["command", "fingerprint"]},
            "directory": str(Path.cwd()),
            "inputs": [str(path) for path in paths],
            "trait": describe_trait(analysed),
            "qc": asdict(qc),
            "alpha": settings.alpha,
            "counts": {name: count for name, count in features.counts.items() if name != "notes"},
            "structure": found,
            "notes": notes + reading + found["sentences"],
        }
        table = retest_hits(result, hits, second, features, model)
        return Replication(table, variant_outcomes(features, names), second.excluded, record)

    outcome = analyse(inputs, settings, execution, conclude)
    assert isinstance(outcome, Replication)
    return outcome


def _from_files(
    genotypes: Genotypes,
    trait: Trait,
    columns: dict[str, Any],
    transfer: Callable[[Trait], Features],
    other_paths: list[Path],
) -> Inputs:
    """Return the inputs of a second cohort, with its sample IDs as its genotypes spell them."""
    aligned = {
        role: align(column, trait.samples, f"The {role}", labelled=True) for role, column in columns.items()
    }
    trait = rename_samples(trait, genotypes.samples, genotypes.own_table)
    aligned = {role: column.set_axis(trait.samples) for role, column in aligned.items()}
    return Inputs(trait, transfer, aligned, paths=[*genotypes.inputs, *other_paths], genotypes=[genotypes])


def trait_keywords(result: Result, *, with_covariates: bool = True) -> dict[str, Any]:
    """Return the keywords with which `read_trait` reads a run's trait from a second cohort's table."""
    run = result.run
    typed = (
        run["recipe"]["cohort"]["trait"]
        if "recipe" in run
        else {"trait": run["trait"]["name"], "event": run["trait"].get("event")}
    )
    kept = ["trait", "trait_type", "case", "event"] + ["categorical"] * with_covariates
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


def _named_hits(result: Result, combinations: Any) -> tuple[pd.DataFrame, list[str]]:
    """Return the named rows with what the run's table says of them, and notes on any absent names."""
    finder = FeatureFinder(result.features["feature"].tolist(), among="the run's features")
    place = {name: row for row, name in enumerate(result.features["feature"])}
    entries = SearchSettings(combinations=combinations).combinations or ()
    # The run's tables name a combination's features in the order of its input.
    listed = list(
        dict.fromkeys(tuple(sorted(each, key=place.__getitem__)) for each in finder.combinations(entries))
    )
    row_of = {names: row for row, names in enumerate(combinations_of(result.table))}
    known = result.table.drop(columns=result.table.filter(regex=r"^(order|feature_\d+)$").columns)
    known = known.reindex([row_of.get(names, -1) for names in listed]).reset_index(drop=True)
    named = pd.DataFrame(listed, dtype="str").rename(columns=lambda column: f"feature_{column + 1}")
    notes = [note for note in finder.notes if "entries matched" in note and finder.absent]
    return pd.concat([pd.Series(map(len, listed), name="order"), named, known], axis=1), notes


def _check_same_trait(result: Result, trait: Trait) -> None:
    first, family = result.run["trait"], result.record.family.name
    if trait.family.name != family:
        raise InputError(
            f"The run's trait was {family}, and {trait.name} is read as {trait.family.name} here. "
            "Give the same trait, with an `event` only if the run had one."
        )
    if trait.control_label and (trait.case_label, trait.control_label) == (
        first["control_label"],
        first["case_label"],
    ):
        raise InputError(
            f"The run took {first['case_label']} for a case, and here that marks a control. "
            f'Give `case="{first["case_label"]}"`, or recode the trait.'
        )
