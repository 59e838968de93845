"""What a run kept and dropped, as counts that name no sample."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from gxgscan.result.summary import feature_noun

if TYPE_CHECKING:
    from gxgscan.result import Result

_MOST_REASONS = 5


def qc_counts(result: Result) -> pd.DataFrame:
    """`kind`, `reason`, `count` and `kept`: each kind's kept row, then its commonest reasons."""
    noun = feature_noun(result)
    kept = {"sample": result.run["counts"]["samples"]}
    if "variant" in result.variants:
        kept["variant"] = result.variants["variant"].nunique()
    if noun != "SNP" or "variant" not in kept or (result.excluded["kind"] == "feature").any():
        kept["feature"] = int((result.features["kind"] != "exposure").sum())
    rows = []
    for kind, count in kept.items():
        reasons = result.excluded.loc[result.excluded["kind"] == kind, "reason"].value_counts()
        if len(reasons) > _MOST_REASONS:
            others = pd.Series({"other reasons": reasons.iloc[_MOST_REASONS - 1 :].sum()})
            reasons = pd.concat([reasons.iloc[: _MOST_REASONS - 1], others])
        name = noun if kind == "feature" else kind
        rows += [(name, "", count, True), *((name, reason, n, False) for reason, n in reasons.items())]
    return pd.DataFrame(rows, columns=["kind", "reason", "count", "kept"])
