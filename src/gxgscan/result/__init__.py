"""A finished scan, in memory and as a run folder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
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
    """Versions, settings, inputs, counts, best models and seconds."""
