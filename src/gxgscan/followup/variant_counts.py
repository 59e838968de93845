"""Which variants carry each signal, among its cases and its joint carriers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gxgscan.data import MISSING, Features, Flags, Integers, SparseCodes, Trait
from gxgscan.features.composition import FeatureVariants
from gxgscan.followup.kept_rows import DESCRIBED_SIGNALS
from gxgscan.models.cox import had_event

_COUNTS = ["carriers", "cases", "joint_carriers", "sole_carriers", "sole_joint_carriers"]
_TYPES = {"signal": "int64", "feature": "str", "variant": "str"} | dict.fromkeys(_COUNTS, "Int64")


def variant_counts(leads: Sequence[Sequence[str]], features: Features, trait: Trait) -> pd.DataFrame:
    """Return `variant_counts.tsv`, which docs/results.md describes. `leads` are in the order of the signals.

    There is one row for each variant behind each lead's features. A pathway has one for each of its genes.
    """
    if not leads:
        return pd.DataFrame()
    parts = None if features.minor_counts is None else FeatureVariants(features)
    row_of = {name: row for row, name in enumerate(features.names)}
    is_case = had_event(trait.values) if trait.event else trait.family.cases(trait.values)
    tables = []
    for signal, names in enumerate(leads[:DESCRIBED_SIGNALS], 1):
        rows = [row_of[name] for name in names]
        codes = features.dense(rows)
        called, joint = np.all([codes != MISSING, codes > 0], axis=1)
        for name, row in zip(names, rows, strict=True):
            if features.table["kind"].iloc[row] != "exposure":
                variants, calls = _calls(features, parts, row)
                head = pd.DataFrame({"signal": signal, "feature": name, "variant": variants})
                tables.append(head.assign(**_carriers(calls, called, joint, is_case)))
    return pd.concat(tables, ignore_index=True).reindex(columns=list(_TYPES)).astype(_TYPES)


def _calls(features: Features, parts: FeatureVariants | None, row: int) -> tuple[list[str], SparseCodes]:
    """Return the names of a feature's variants, and their minor alleles as variants x samples."""
    kind = features.table["kind"].iloc[row]
    if kind == "snp" or parts is None or features.minor_counts is None:
        return [features.table["feature"].iloc[row]], csr_array(features.dense([row]))
    own = parts.variants(row)
    listed = features.variants.iloc[own]
    is_used = listed.reindex(columns=["weight", "chosen"]).astype(float).ne(0).all(axis="columns").to_numpy()
    listed, calls = listed[is_used], features.minor_counts[own[is_used]]
    if kind != "pathway":
        return listed["variant"].tolist(), calls
    owners, genes = pd.factorize(listed["feature"])
    members = csr_array((np.ones(len(owners), np.int32), (owners, np.arange(len(owners)))))
    return genes.tolist(), csr_array(members @ (calls > 0) > 0).astype(np.int8)


def _carriers(calls: SparseCodes, called: Flags, joint: Flags, is_case: Flags | None) -> dict[str, Integers]:
    """Count each variant's carriers, among the samples that are in the lead's cell table."""
    carries = calls > 0
    is_sole = np.bincount(carries.indices, minlength=len(called)) == 1
    groups = {"carriers": called, "joint_carriers": joint}
    groups |= {f"sole_{name}": members & is_sole for name, members in groups.items()}
    if is_case is not None:
        groups["cases"] = called & is_case
    return {name: np.asarray(carries @ members.astype(np.int64)) for name, members in groups.items()}
