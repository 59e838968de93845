"""Numbers and names as people read them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from gxgscan.settings import SIGNIFICANCE, SMALLEST_P

ABSENT = "\N{EN DASH}"
AT_MOST = "\N{LESS-THAN OR EQUAL TO} "
TIMES = " \N{MULTIPLICATION SIGN} "

_SCALES = {
    "raw": "the trait's own scale",
    "rank": "the trait's ranks",
    "residual rank": "the ranks of its residuals",
    "latent": "the scale that makes its errors normal",
    "odds": "the log-odds scale",
    "odds^k": "the worst scale between log odds and odds",
    "hazard": "the log-hazard scale",
    "hazard^k": "the worst scale between log hazard and hazard",
    "mean^k": "the worst scale between the mean and its logarithm",
}
_ORDER_NOUNS = {2: "pair", 3: "triple", 4: "quadruple", 5: "quintuple", 6: "sextuple"}


def format_p(p: Any, alpha: float = SIGNIFICANCE) -> str:
    """Write a p-value to two significant digits, or three where two would hide its side of `alpha`."""
    if pd.isna(p):
        return ABSENT
    if p < SMALLEST_P:
        return f"<{SMALLEST_P:g}"
    p = float(f"{p:.3g}")  # The report keeps three digits, and must read as the terminal does.
    digits = 3 if p != alpha and float(f"{p:.2g}") == alpha else 2
    return f"{p:.{digits - 1}e}".replace("e-0", "e-") if p < 0.000995 else f"{p:.{digits}g}"


def p_equals(p: Any, alpha: float = SIGNIFICANCE) -> str:
    """Return `p = 0.03`, or `p < 1e-300`."""
    return f"p = {format_p(p, alpha)}".replace("= <", "< ")


def format_number(value: Any, digits: int = 3) -> str:
    """Write a number to `digits` significant digits, with every digit before the point."""
    if pd.isna(value):
        return ABSENT
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:#.{digits}g}".rstrip(".") if value else "0"


def format_interval(value: Any, lower: Any, upper: Any, name: str = "") -> str:
    """Return `5.31 (3.10 to 9.02)`, with `name` before the limits; or the value alone if it has none."""
    limits = (
        ""
        if pd.isna(value) or pd.isna(lower)
        else f" ({name}{format_number(lower)} to {format_number(upper)})"
    )
    return re.sub(r"\binf\b", "\N{INFINITY}", format_number(value) + limits)


def format_count(count: Any) -> str:
    return ABSENT if pd.isna(count) else f"{count:,.0f}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return `1 pair`, or `1,200 pairs`. By default the `plural` adds an s."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 5, last: str = "and") -> str:
    """Return `a, b and c`, with those past `most` counted instead of named."""
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalised(text: str) -> str:
    """Return the text with a capital first letter. Unlike `str.capitalize`, this leaves `SNP` as it is."""
    return text[:1].upper() + text[1:]


def order_noun(order: int, feature_noun: str) -> str:
    """Return what one combination of this order is called."""
    return f"single {feature_noun}" if order == 1 else _ORDER_NOUNS[order]


def scale_in_words(name: str) -> str:
    """Return a phrase such as `the log-odds scale`, for a scale's name in `checks.tsv`."""
    return _SCALES.get(name, f"the {name} scale")


def combination_label(names: Sequence[str]) -> str:
    return TIMES.join(names)
