"""Weight each variant in its gene: by its consequence, by a score, or all alike."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError
from gxgscan.features.burdens import reaches
from gxgscan.io.conservation import read_scores
from gxgscan.io.genes import GeneFiles
from gxgscan.io.genotypes.annotations import IMPACTS, TERMS, impact_of, in_gene, worst
from gxgscan.io.tables import examples, match_name, name_key
from gxgscan.settings import CollapseSettings

DAMAGING = ("HIGH", "MODERATE")
_KNOWN_TERMS = frozenset(" ".join(TERMS.values()).split())
_IMPACTS = {
    **dict.fromkeys(["lof", "plof", "ptv", "hc", "lofhc", "lossoffunction", "nonsense"], "HIGH"),
    "nonsynonymous": "MODERATE",
    **{impact.lower(): impact for impact in IMPACTS},
}


def terms_of(category: str) -> list[str]:
    """Return the parts of a group file's category, as Sequence Ontology terms where they are known."""
    return [found[1] if (found := worst(part)) else part for part in re.split("[&,]", category)]


def is_inside(category: str) -> bool:
    return any(map(in_gene, terms_of(category)))


def impact_of_category(category: str) -> str:
    """Return the impact of a group file's category, or "" for one that the user made up."""
    if name_key(category) in _IMPACTS:
        return _IMPACTS[name_key(category)]
    impacts = [impact_of(term) for term in terms_of(category) if term in _KNOWN_TERMS]
    return min(impacts, key=IMPACTS.index, default="MODERATE" if "missense" in category.lower() else "")


def weigh(
    members: pd.DataFrame, table: pd.DataFrame, files: GeneFiles | None, options: CollapseSettings
) -> pd.DataFrame:
    """Add two columns to `members`: `weight`, and the `reason` to report if that is 0."""
    if options.scheme == "functional":
        counted = _functional(members, files, options)
        return members.assign(weight=counted.astype(float), reason="consequence not among those counted")
    if options.scheme != "conservation":
        return members.assign(weight=1.0, reason="")
    scores = _scores(members, table, options)
    weights = np.nan_to_num(scores) if options.threshold is None else reaches(scores, options.threshold)
    reasons = np.where(np.isnan(scores), "no conservation score", "conservation score too low")
    return members.assign(weight=weights.astype(float), reason=reasons)


def mask_categories(files: GeneFiles | None, wanted: str | None) -> list[str] | None:
    """Return the categories of the chosen regenie mask, or None if there are no masks."""
    masks = files.masks if files else {}
    if not masks and wanted is None:
        return None
    if not masks:
        raise InputError("`mask` needs regenie's masks file. Add that to `genes`, or use `classes`.")
    name = match_name(wanted, masks) if wanted else next(iter(masks)) if len(masks) == 1 else None
    if name is None:
        raise InputError(f"Choose one of the masks with `mask`: {examples(masks, 12)}.")
    return masks[name]


def _functional(members: pd.DataFrame, files: GeneFiles | None, options: CollapseSettings) -> Flags:
    consequences = [name for name in members["consequence"].unique() if name]
    if not consequences:
        raise InputError(
            "Functional collapsing needs each variant's consequence, and no input has them. Annotate "
            "the VCF (SnpEff, VEP, bcftools csq or ANNOVAR), or give an annotated sites-only VCF or group "
            "file as `genes`."
        )
    if options.classes:
        _check_classes(options.classes, [*consequences, *(files.categories if files else [])])
        return _in_classes(members, options.classes)
    if (categories := mask_categories(files, options.mask)) is not None:
        return members["consequence"].str.casefold().isin([name.casefold() for name in categories]).to_numpy()
    unranked = members.loc[(members["impact"] == "") & (members["consequence"] != ""), "consequence"]
    if len(unranked):
        raise InputError(
            f"The impact of the categories {examples(unranked.unique(), 6)} is not known. "
            f"Say which to count with `classes` or `mask`; there are {examples(consequences, 12)}."
        )
    return members["impact"].isin(DAMAGING).to_numpy()


def _spellings(consequence: str) -> set[str]:
    return {term.casefold() for term in [consequence, *terms_of(consequence)]}


def _in_classes(members: pd.DataFrame, classes: tuple[str, ...]) -> Flags:
    wanted = set().union(*map(_spellings, classes))
    consequences = [name for name in members["consequence"].unique() if wanted & _spellings(name)]
    impacts = [name.upper() for name in classes]
    return (members["consequence"].isin(consequences) | members["impact"].isin(impacts)).to_numpy()


def _check_classes(classes: tuple[str, ...], consequences: list[str]) -> None:
    seen = set().union(*map(_spellings, consequences))
    for name in classes:
        if not (
            name.upper() in IMPACTS or _KNOWN_TERMS.issuperset(terms_of(name)) or name.casefold() in seen
        ):
            raise InputError(
                f"{name!r}, in `classes`, is no impact ({', '.join(IMPACTS)}) and no consequence here. "
                f"The variants have {examples(dict.fromkeys(filter(None, consequences)), 12)}."
            )


def _scores(members: pd.DataFrame, table: pd.DataFrame, options: CollapseSettings) -> Floats:
    rows, at = np.unique(members["row"], return_inverse=True)
    if options.conservation is None:
        source = "the group file's weights (`conservation` names another source)"
        scores = members["score"].to_numpy()
    elif options.info_field:
        source = f"the INFO field {options.info_field}"
        scores = table[options.info_field].to_numpy(float)[rows][at]
    else:
        source = options.conservation
        scores = read_scores(source, table.iloc[rows], column=options.score_column)[at]
    scored = int(np.isfinite(scores).sum())
    if not scored or scored < options.min_match * len(scores):
        without = table.iloc[members["row"][np.isnan(scores)][:4]]
        raise InputError(
            f"{scored:,} of the genes' {len(scores):,} rare variants have a score in {source}; "
            f"{examples(without['chrom'] + ':' + without['pos'].astype(str))} have none. Check that the "
            "scores use the genotypes' genome build. If few are expected, lower `min_match`."
        )
    return np.asarray(scores, dtype=np.float64)
