"""What a signal's card may show of its variants, checks and subgroups.

Each splits the signal's cells further, so each could set a few people apart, alone or by subtraction.
In every function, `fewest` is 5 or the user's `min_count`.
"""

from __future__ import annotations

from collections.abc import Mapping, Set

import numpy as np
import pandas as pd

from gxgscan.data import Flags
from gxgscan.plot.privacy.small_cells import is_small, power_of_ten_above, rounded_effect
from gxgscan.result import Record
from gxgscan.result.rows import CellTable

SUSPECT_HWE_P = 1e-6
_FEW_VARIANTS = 6
_NEARLY_THE_SAME = 0.02
"""Two groups whose sizes differ by less than this share may be the same people but for a few."""


def is_exact(cells: CellTable | None) -> bool:
    return cells is not None and "rounded" not in cells.rows


def protected_variant_counts(
    counts: pd.DataFrame, tables: Mapping[int, CellTable | None], holders: Mapping[str, str], fewest: int
) -> pd.DataFrame:
    """Return each variant's `carriers` and `joint_carriers`, and its `cases` if they may be shown.

    `tables` has each signal's cells. `holders` describes, for a variant, the set of features that hold it
    and whose cells are shown. The variants with the same holders have a total that subtraction can give, so
    they are judged together, and only once.
    """
    counts = counts.assign(holders=counts["variant"].map(holders).astype("str").fillna(counts["feature"]))
    decided: dict[str, set[tuple[str, int]]] = {}
    shown = []
    for (signal, _), of_feature in counts.groupby(["signal", "feature"], sort=False):
        for group, rows in of_feature.groupby("holders") if is_exact(tables[int(str(signal))]) else ():
            keys = list(zip(rows["variant"], rows["carriers"], strict=True))
            safe = _safe_variants(rows, fewest, is_all=len(rows) == len(of_feature))
            allowed = decided.setdefault(str(group), {key for key, ok in zip(keys, safe, strict=True) if ok})
            shown += [
                row for row, key, ok in zip(rows.index, keys, safe, strict=True) if ok and key in allowed
            ]
    columns = counts[["signal", "feature", "variant", "carriers", "joint_carriers"]]
    return columns.assign(cases=counts["cases"].where(counts.index.isin(shown)))


def _safe_variants(rows: pd.DataFrame, fewest: int, *, is_all: bool) -> Flags:
    """Mark the variants whose cases may be counted. `is_all` says that the gene has no others.

    A person can carry two variants, so only those who carry one tell the variants apart. Each variant
    needs enough of them, and so do the unmarked variants together, whose cases are the gene's less the
    others'. They are counted within the joint carriers, or within the rest, since the cells divide these.
    """
    joint, sole = rows["sole_joint_carriers"].to_numpy(int), rows["sole_carriers"].to_numpy(int)
    own = max(sole - joint, joint, key=np.sum)
    safe = own >= fewest
    if safe.any() and own[~safe].sum() < fewest:
        safe[np.where(safe, own, np.inf).argmin()] = False
    # If one variant is left and nobody carries two, its count follows from the others anyway.
    if is_all and (~safe).sum() == 1 and sole.sum() == rows["carriers"].sum() and sole[~safe] >= fewest:
        safe[:] = True
    return np.asarray(safe)


def hardy_weinberg_departures(
    variants: pd.DataFrame, features: Set[str], record: Record, fewest: int
) -> pd.DataFrame:
    """Return `p_hwe` and `p_hwe_cases`, as powers of ten, of those features whose variants depart, by name.

    A rare variant is not considered, since its p would tell the status of its few homozygotes.
    """
    rows = variants.reindex(columns=["feature", "chrom", "pos", "maf", "p_hwe", "p_hwe_cases"])
    # A cross has its map in cM alone, and each daughter has her father's X, so X is never in equilibrium.
    rows = rows[~(rows["chrom"].isin(["X"]) & rows["pos"].isna())]
    rows = rows.drop(columns=["chrom", "pos"]).set_index("feature").astype(float)
    is_tested = record.samples * rows["maf"] ** 2 >= fewest  # So many homozygotes are expected.
    departs = is_tested & (rows[["p_hwe", "p_hwe_cases"]].min(axis="columns") < SUSPECT_HWE_P)
    # If most of many variants depart, the samples are inbred lines or a cross, and nothing is wrong.
    is_by_design = departs.sum() > max(is_tested.sum() / 2, _FEW_VARIANTS)
    is_asked = rows.index.isin(features)
    found = rows.loc[departs & is_asked & (not is_by_design), ["p_hwe", "p_hwe_cases"]].groupby(level=0).min()
    return found.assign(**{name: power_of_ten_above(found[name]) for name in ("p_hwe", "p_hwe_cases")})


def protected_checks(
    checks: pd.DataFrame,
    tables: Mapping[int, CellTable | None],
    counts: pd.DataFrame,
    hidden: Set[str],
    named: Set[str],
    fewest: int,
) -> pd.DataFrame:
    """Return the checks, without the names of `hidden` features or of variants that are not `named`.

    A test without one sample or variant differs from the whole test by a few people, so only its power of
    ten is given. A variant is named only if enough joint carriers have it, and enough do not.
    """
    joint = counts.groupby(["signal", "variant"])["joint_carriers"].max().to_dict() if len(counts) else {}
    rows = []
    for row in checks.to_dict("records"):
        detail, cells = row["detail"] if isinstance(row["detail"], str) else "", tables[row["signal"]]
        if row["check"] == "lead variant":
            detail = ", ".join(name for name in detail.split(", ") if name not in hidden)
        if not row["check"].startswith("without"):
            rows.append(row | {"detail": detail, "p": float(f"{row['p']:.3g}")})
        elif cells is not None:
            with_it = joint.get((row["signal"], detail), 0)
            is_few = bool(detail) and bool(is_small(cells.joint_carriers - with_it, fewest))
            p = np.nan if is_few else float(power_of_ten_above(row["p"]))
            detail = detail if detail in named and with_it >= fewest and not is_few else ""
            rows.append(row | {"detail": detail, "p": p, "passed": row["passed"] and not is_few})
    return pd.DataFrame(rows, columns=checks.columns)


def protected_subgroups(
    subgroups: pd.DataFrame, tables: Mapping[int, CellTable | None], fewest: int
) -> pd.DataFrame:
    """Return the subgroups, with NaN for each effect that rests on a few people, and a column `rounded`.

    The groups of a covariate add up to the whole, so those that are withheld must be enough together.
    """
    parts = []
    for signal, of_signal in subgroups.groupby("signal", sort=False):
        if (cells := tables[int(str(signal))]) is None:
            continue
        exact = of_signal.head(0)
        for _, rows in of_signal.groupby("covariate", sort=False):
            smallest = rows.filter(["smallest_group", "joint_carriers"]).min(axis=1).to_numpy(float)
            safe = (smallest >= fewest) & rows["beta"].notna().to_numpy()
            rests = [smallest[~safe].sum(), rows["joint_carriers"][~safe].sum()]
            if safe.any() and is_small(rests, fewest).any():
                safe[np.where(safe, smallest, np.inf).argmin()] = False
            rows = rows.assign(beta=rows["beta"].where(safe), se=rows["se"].where(safe))
            if rounded := not is_exact(cells) or _may_repeat(rows, exact, fewest):
                rows[["beta", "se"]] = [rounded_effect(*each) for each in rows[["beta", "se"]].to_numpy()]
            else:
                exact = pd.concat([exact, rows])
            parts.append(rows.assign(rounded=rounded).drop(columns="smallest_group", errors="ignore"))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _may_repeat(groups: pd.DataFrame, others: pd.DataFrame, fewest: int) -> bool:
    """Return whether one of the groups may be one of the others but for a few people."""
    n, joint = (
        np.abs(groups[name].to_numpy()[:, None] - others[name].to_numpy()) for name in ("n", "joint_carriers")
    )
    allowed = np.maximum(_NEARLY_THE_SAME * groups["n"].to_numpy()[:, None], fewest)
    return bool(((n < allowed) & (joint < fewest)).any())
