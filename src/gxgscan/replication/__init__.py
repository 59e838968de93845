"""Test a finished run's hits, and only those, in a second cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Trait
from gxgscan.errors import InputError
from gxgscan.features.arrays import column_for
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.cohort import Progress
from gxgscan.io.tables import examples
from gxgscan.io.text import FilePath
from gxgscan.models.null import NullModel, fit_null_model
from gxgscan.pipeline.cohort import only_samples
from gxgscan.qc import QcSettings
from gxgscan.qc.samples import match_samples
from gxgscan.replication.outcome import SAME_PEOPLE, Replication, holm, retest
from gxgscan.replication.transfer import frozen_features
from gxgscan.result import Result
from gxgscan.result.account import describe_trait
from gxgscan.result.rows import Names, by_interest, combinations_of, rows_of
from gxgscan.result.words import counted, listed
from gxgscan.settings import SIGNIFICANCE

HITS = ["interaction", "linked", "associated", "unresolved"]
ROWS_WITHOUT_A_HIT = 10
_COLUMNS = ["n", "joint_carriers", "beta_first", "beta", "se", "direction", "p", "p_adj", "ba_first", "ba"]


def replicate(
    result: Result,
    genotypes: Genotypes,
    trait: Trait,
    *,
    top: int | None = None,
    genes: FilePath | Sequence[FilePath] | None = None,
    same_variants: bool = False,
    exposure: pd.Series[Any] | None = None,
    qc: QcSettings | None = None,
    progress: Progress | None = None,
) -> Replication:
    """Test a run's hits in a second cohort, with the run's settings, alleles and chosen variants.

    A hit replicates if its interaction test (for one feature, its main effect) passes Holm's correction
    over the hits, and its cells depart from the lower orders in the same direction as before.

    Parameters
    ----------
    result
        From `scan` or `load`.
    genotypes, trait
        The second cohort, which must share no one with the first.
    top
        Test this many leading rows, significant or not. By default, every significant row that lower
        orders do not explain; or the ten leading rows if there is none.
    genes
        Gene files for the second cohort. By default, those of the run.
    same_variants
        Leave the second cohort's own rare variants out of the burdens.
    exposure
        Each sample's category, by sample ID, if the run had an exposure.
    qc
        By default, that of the run.
    """
    hits, notes = _choose_hits(result, top)
    _check_same_trait(result, trait)
    qc = qc or QcSettings(**result.run["settings"].get("qc", {}))
    names = list(dict.fromkeys(name for each in combinations_of(hits) for name in each))
    if exposure is not None:
        trait = only_samples(trait, exposure.dropna().index.astype(str), f"{exposure.name} is missing")
    matched = match_samples(genotypes, trait, qc, progress)
    trait, model = matched.trait, fit_null_model(matched.trait)
    codes = _exposure_levels(result, exposure, trait.samples)
    choices: dict[str, Any] = {"genes": genes, "same_variants": same_variants, "progress": progress}
    # Poorly called samples were judged on all variants just now, and must not be again on a few.
    frozen = frozen_features(result, names, genotypes, trait, replace(qc, mind=1), **choices)
    record = {
        "first_run": {name: result.run.get(name) for name in ["command", "fingerprint"]},
        "inputs": [str(path) for path in genotypes.paths],
        "trait": describe_trait(trait),
        "qc": asdict(qc),
        "counts": matched.counts,
        "notes": notes + frozen.notes,
    }
    table = _test_hits(result, hits, codes | frozen.codes, trait, model)
    return Replication(table, frozen.variants, pd.concat([matched.excluded, model.excluded]), record)


def _choose_hits(result: Result, top: int | None) -> tuple[pd.DataFrame, list[str]]:
    if result.cells.empty:
        raise InputError("This run has no cell tables to compare with. Run it again without --no-follow-up.")
    if top is not None and top < 1:
        raise InputError(f"--top must be a whole number from 1; got {top}.")
    rows, described = by_interest(result.table), set(combinations_of(result.cells))
    has_cells = np.array([names in described for names in combinations_of(rows)])
    is_hit, notes = rows["verdict"].isin(HITS).to_numpy(), []
    if top is None and not is_hit.any():
        top = min(ROWS_WITHOUT_A_HIT, int(has_cells.sum()))
        notes.append(f"The run has no hit, so its {counted(top, 'leading row')} were tested.")
    hits = rows[has_cells].head(top) if top else rows[has_cells & is_hit]
    if left_out := min(top or int(is_hit.sum()), len(rows)) - len(hits):
        notes.append(f"The run saved no cell table for {counted(left_out, 'weaker row')}, left out here.")
    return hits.reset_index(drop=True), notes


def _check_same_trait(result: Result, trait: Trait) -> None:
    first = result.run["trait"]
    if trait.binary != first["binary"]:
        kind = "binary" if first["binary"] else "quantitative"
        raise InputError(f"The run's trait was {kind}, and {trait.name} is not. Give the same trait.")
    if trait.binary and (trait.case_label, trait.control_label) == (
        first["control_label"],
        first["case_label"],
    ):
        raise InputError(
            f"The run took {first['case_label']} for a case, and here that marks a control. "
            f"Give --case {first['case_label']}, or recode the trait."
        )


def _exposure_levels(
    result: Result, exposure: pd.Series[Any] | None, samples: pd.Index[str]
) -> dict[str, Codes]:
    name = result.run["settings"].get("exposure")
    if (name is None) != (exposure is None):
        cause = f"searched against {name}: give" if name else "had no exposure: leave out"
        raise InputError(f"The run {cause} the second cohort's --exposure.")
    if exposure is None:
        return {}
    labels, values = result.run["levels"][name], column_for(exposure, samples)
    known = pd.Index(labels, dtype="str")
    if values.dtype.kind in "iuf":
        levels = pd.Index(pd.to_numeric(known, errors="coerce")).dropna().get_indexer(values)
    else:
        levels = known.get_indexer(values.astype(str))
    if (levels < 0).any():
        raise InputError(
            f"The exposure {exposure.name} holds {examples(values[levels < 0].astype(str).unique())}, but in "
            f"the run it held {listed(labels, 8)}. Code it alike, or leave those samples' cells empty."
        )
    return {name: levels.astype(np.int8)}


def _test_hits(
    result: Result, hits: pd.DataFrame, codes: dict[str, Codes], trait: Trait, model: NullModel
) -> pd.DataFrame:
    tests = pd.DataFrame([_test_hit(result, names, codes, trait, model) for names in combinations_of(hits)])
    tests = tests.reindex(columns=[*_COLUMNS, "note"]).assign(ba_first=hits["ba_test"])
    tests = tests.astype({"n": "Int64", "joint_carriers": "Int64", "direction": "str", "note": "str"})
    tests["p_adj"] = holm(tests["p"].to_numpy(np.float64))
    # The categories of an exposure may have no order, and then their product has no meaning.
    tests.loc[tests["beta_first"].isna(), ["beta", "se"]] = np.nan
    passes = tests["p_adj"] <= SIGNIFICANCE
    outcomes = {
        "same-cohort": tests["note"] == SAME_PEOPLE,
        "untestable": tests["p"].isna(),
        "replicated": passes & (tests["direction"] == "same"),
        "opposite": passes & (tests["direction"] == "opposite"),
    }
    verdict = np.select(list(outcomes.values()), list(outcomes), "not-replicated")
    head = hits.filter(regex=r"^(order|feature_\d+)$").assign(verdict=verdict, verdict_first=hits["verdict"])
    return pd.concat([head, tests], axis=1)


def _test_hit(
    result: Result, names: Names, codes: dict[str, Codes], trait: Trait, model: NullModel
) -> dict[str, Any]:
    row: dict[str, Any] = {"beta_first": rows_of(result.effects, names)["beta"].iloc[0]}
    if absent := [name for name in names if name not in codes]:
        return row | {"note": f"no usable variant of {listed(absent, 6)}"}
    levels = np.array([codes[name] for name in names])
    if (levels >= 0).all(axis=0).any():
        row |= retest(levels, rows_of(result.cells, names), trait, model)
    if np.isnan(row.get("p", np.nan)):
        row["note"] = "too few samples in the joint cells"
    return row
