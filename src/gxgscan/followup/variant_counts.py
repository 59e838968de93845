"""Which variants carry each signal, and whether their calls look sound in cases and in controls."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gxgscan.data import MISSING, Features, Flags, Integers, SparseCodes, Trait
from gxgscan.features.parts import FeatureParts
from gxgscan.models.survival import had_event
from gxgscan.qc.filters import fisher_p, hardy_weinberg_p

MOST_SIGNALS = 200
_NOT_DIPLOID = {"X", "Y", "MT"}
_COUNTS = ["carriers", "cases", "joint_carriers", "sole_carriers", "sole_joint_carriers", "homozygotes"]
_COUNTS += ["missing", "missing_cases"]
_TESTS = ["p_missing", "p_hwe", "p_hwe_cases"]
_TYPES = {"signal": "int64", "feature": "str", "variant": "str"}
_TYPES |= dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(_TESTS, "float64")


def variant_counts(leads: Sequence[Sequence[str]], features: Features, trait: Trait) -> pd.DataFrame:
    """Return `variant_counts.tsv`, which docs/results.md describes. `leads` are in the order of the signals.

    There is one row for each variant behind each lead's features. A pathway has one for each of its genes.
    """
    if not leads:
        return pd.DataFrame()
    parts, row_of = FeatureParts(features), {name: row for row, name in enumerate(features.names)}
    is_case = had_event(trait.values) if trait.event else trait.family.cases(trait.values)
    tables = []
    for signal, names in enumerate(leads[:MOST_SIGNALS], 1):
        rows = [row_of[name] for name in names]
        codes = features.dense(rows)
        called, joint = (codes != MISSING).all(axis=0), (codes > 0).all(axis=0)
        for name, row in zip(names, rows, strict=True):
            kind, chrom = features.table[["kind", "chrom"]].iloc[row]
            if kind == "exposure":
                continue
            variants, calls = _calls(features, parts, row)
            columns = _carriers(calls, called, joint, is_case)
            if kind != "pathway":
                columns |= _call_checks(calls, is_case, is_diploid=str(chrom) not in _NOT_DIPLOID)
            tables.append(pd.DataFrame({"signal": signal, "feature": name, "variant": variants} | columns))
    return pd.concat(tables, ignore_index=True).reindex(columns=list(_TYPES)).astype(_TYPES)


def _calls(features: Features, parts: FeatureParts, row: int) -> tuple[list[str], SparseCodes]:
    """Return the names of a feature's variants, and their minor alleles as variants x samples."""
    kind = features.table["kind"].iloc[row]
    if kind == "snp" or features.minor_counts is None:
        return [features.table["feature"].iloc[row]], csr_array(features.dense([row]))
    own = parts.variants(row)
    listed = features.variants.iloc[own]
    is_used = listed.reindex(columns=["weight", "chosen"]).astype(float).ne(0).all(axis="columns").to_numpy()
    listed, calls = listed[is_used], features.minor_counts[own[is_used]]
    if kind != "pathway":
        return listed["variant"].tolist(), calls
    owners, genes = pd.factorize(listed["feature"])
    members = csr_array((np.ones(len(owners), np.int32), (owners, np.arange(len(owners)))))
    return genes.tolist(), csr_array(members @ (calls > 0) > 0, dtype=np.int8)


def _count(flags: csr_array[np.bool_], among: Flags) -> Integers:
    """Count, for each variant, the flagged samples that are among some."""
    return np.asarray(flags @ among.astype(np.int64))


def _carriers(calls: SparseCodes, called: Flags, joint: Flags, is_case: Flags | None) -> dict[str, object]:
    """Count each variant's carriers, among the samples that are in the lead's cell table."""
    carries = calls > 0
    is_sole = np.bincount(carries.indices, minlength=len(called)) == 1
    groups = {"carriers": called, "joint_carriers": joint}
    groups |= {f"sole_{name}": members & is_sole for name, members in groups.items()}
    if is_case is not None:
        groups["cases"] = called & is_case
    return {name: _count(carries, members) for name, members in groups.items()}


def _call_checks(calls: SparseCodes, is_case: Flags | None, *, is_diploid: bool) -> dict[str, object]:
    """Test whether missing calls depend on the status, and test Hardy-Weinberg equilibrium within each."""
    everyone = np.ones(calls.shape[1], dtype=bool)
    groups = {"p_hwe": everyone} if is_case is None else {"p_hwe": ~is_case, "p_hwe_cases": is_case}
    lacks, has_one, has_two = calls < 0, calls == 1, calls == 2
    missing, homozygotes = _count(lacks, everyone), _count(has_two, everyone)
    columns: dict[str, object] = {"missing": missing, "homozygotes": homozygotes}
    if is_case is not None:
        in_cases, n_cases = _count(lacks, is_case), int(is_case.sum())
        pairs = zip(in_cases.tolist(), (missing - in_cases).tolist(), strict=True)
        p = [fisher_p(first, n_cases, second, len(is_case) - n_cases) for first, second in pairs]
        columns |= {"missing_cases": in_cases, "p_missing": p}
    # Inbred lines and backcrosses lack one genotype by design, and a table may hold more than three levels.
    has_three = (homozygotes > 0) & (_count(has_one, everyone) > 0) & (_count(calls > 2, everyone) == 0)
    for name, members in groups.items() if is_diploid else ():
        one, two = _count(has_one, members), _count(has_two, members)
        genotypes = np.column_stack([members.sum() - _count(lacks, members) - one - two, one, two]).tolist()
        columns[name] = [
            hardy_weinberg_p(*each) if is_tested else np.nan
            for each, is_tested in zip(genotypes, has_three, strict=True)
        ]
    return columns
