"""What a group file's own words for a consequence mean."""

from __future__ import annotations

import re

from gxgscan.io.cells import name_key
from gxgscan.io.genotypes.consequences import IMPACTS, TERMS, impact_of, in_gene, worst

_KNOWN_TERMS = frozenset(" ".join(TERMS.values()).split())
_IMPACTS = {
    **dict.fromkeys(["lof", "plof", "ptv", "hc", "lofhc", "lossoffunction", "nonsense"], "HIGH"),
    "nonsynonymous": "MODERATE",
    **{impact.lower(): impact for impact in IMPACTS},
}


def terms_of(category: str) -> list[str]:
    """The category's parts, as Sequence Ontology terms where they are known."""
    return [found[1] if (found := worst(part)) else part for part in re.split("[&,]", category)]


def is_inside(category: str) -> bool:
    return any(map(in_gene, terms_of(category)))


def impact_of_category(category: str) -> str:
    """Empty for a category of the user's own, whose severity we cannot know."""
    if name_key(category) in _IMPACTS:
        return _IMPACTS[name_key(category)]
    impacts = [impact_of(term) for term in terms_of(category) if term in _KNOWN_TERMS]
    return min(impacts, key=IMPACTS.index, default="MODERATE" if "missense" in category.lower() else "")


def is_known(name: str) -> bool:
    """Whether it is an impact or a consequence that annotators use."""
    return name.upper() in IMPACTS or _KNOWN_TERMS.issuperset(terms_of(name))
