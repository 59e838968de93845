"""Weight each variant in its gene: by its consequence, by a score, or all alike."""

from __future__ import annotations

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError
from gxgscan.features.burdens import reaches
from gxgscan.io.consequences import IMPACTS, is_standard, terms_of
from gxgscan.io.conservation import read_scores
from gxgscan.io.genes import GeneFiles
from gxgscan.io.genotypes.info import as_numbers
from gxgscan.io.tables import MISSING_WORDS, examples, match_name
from gxgscan.settings import CollapseSettings

DAMAGING = ("HIGH", "MODERATE")


def weigh(
    members: pd.DataFrame,
    table: pd.DataFrame,
    files: GeneFiles | None,
    options: CollapseSettings,
    build: str | None,
) -> tuple[pd.DataFrame, list[str]]:
    """Add two columns to `members`: `weight`, and the `reason` to report if that is 0.

    Also returns sentences on how the scores or the chosen categories matched. `build` is the genotypes'.
    """
    if options.scheme == "functional":
        matches = _functional(members, files, options)
        counted = np.any(list(matches.values()), axis=0).astype(float)
        tally = ", ".join(f"{name} {members['row'][found].nunique():,}" for name, found in matches.items())
        in_mask = f" in {options.mask}" if options.mask else ""
        notes = [f"Rare variants in each class that counts{in_mask}: {tally}."]
        return members.assign(weight=counted, reason="consequence not among those counted"), notes
    if options.scheme != "conservation":
        return members.assign(weight=1.0, reason=""), []
    scores, source = _scores(members, table, files, options, build)
    note = _check_scores(members["row"], scores, source, table, options.min_match)
    weights = np.nan_to_num(scores) if options.threshold is None else reaches(scores, options.threshold)
    reasons = np.where(np.isnan(scores), "no conservation score", "conservation score too low")
    return members.assign(weight=weights.astype(float), reason=reasons), [note]


def mask_categories(files: GeneFiles | None, wanted: str | None) -> list[str] | None:
    """Return the categories of one mask, or None if there are no masks.

    Without regenie's masks file, a mask is classes joined by +, such as HIGH+missense.
    """
    masks = files.masks if files else {}
    if not masks and wanted is None:
        return None
    if not masks and wanted:
        classes, categories = wanted.split("+"), files.categories if files else []
        if all(is_standard(name) or match_name(name, categories) for name in classes):
            return [match_name(name, categories) or name for name in classes]
        raise InputError(
            f"The `mask` {wanted} needs regenie's masks file. Add that to `genes`, or write each mask as "
            "classes joined by +, such as HIGH,HIGH+missense."
        )
    name = match_name(wanted, masks) if wanted else next(iter(masks)) if len(masks) == 1 else None
    if name is None:
        unknown = f"There is no mask {wanted}. " if wanted else ""
        raise InputError(f"{unknown}Choose among the masks with `mask`: {examples(masks, 12)}.")
    return masks[name]


def _functional(
    members: pd.DataFrame, files: GeneFiles | None, options: CollapseSettings
) -> dict[str, Flags]:
    """Return, for each impact or category that counts, which members are of it."""
    consequences = [name for name in members["consequence"].unique() if name]
    categories = options.classes or mask_categories(files, options.mask)
    if not consequences and not any(map(_means_none, categories or ())):
        raise InputError(
            "Functional collapsing needs each variant's consequence, and no input has them. Annotate "
            "the VCF (SnpEff, VEP, bcftools csq or ANNOVAR), or give an annotated sites-only VCF or group "
            "file as `genes`."
        )
    if options.classes:
        _check_classes(options.classes, [*consequences, *(files.categories if files else [])])
        return {name: _in_class(members, name) for name in options.classes}
    if categories is not None and not (files and files.masks):
        return {name: _in_class(members, name) for name in categories}
    if categories is not None:
        own = members["consequence"].str.casefold()
        return {
            name: (own == ("" if _means_none(name) else name.casefold())).to_numpy() for name in categories
        }
    unranked = members.loc[(members["impact"] == "") & (members["consequence"] != ""), "consequence"]
    if len(unranked):
        raise InputError(
            f"The impact of the categories {examples(unranked.unique(), 6)} is not known. "
            f"Say which to count with `classes` or `mask`; there are {examples(consequences, 12)}."
        )
    return {impact: (members["impact"] == impact).to_numpy() for impact in DAMAGING}


def _means_none(category: str) -> bool:
    """Return whether a category is regenie's NULL, for the variants that have no annotation."""
    return category.casefold() in MISSING_WORDS


def _spellings(consequence: str) -> set[str]:
    return {term.casefold() for term in [consequence, *terms_of(consequence)]}


def _in_class(members: pd.DataFrame, name: str) -> Flags:
    wanted = {""} if _means_none(name) else _spellings(name)
    consequences = [each for each in members["consequence"].unique() if wanted & _spellings(each)]
    return (members["consequence"].isin(consequences) | (members["impact"] == name.upper())).to_numpy()


def _check_classes(classes: tuple[str, ...], consequences: list[str]) -> None:
    seen = set().union(*map(_spellings, consequences))
    for name in classes:
        if not (is_standard(name) or _means_none(name) or name.casefold() in seen):
            raise InputError(
                f"{name!r}, in `classes`, is no impact ({', '.join(IMPACTS)}) and no consequence here. "
                f"The variants have {examples(dict.fromkeys(filter(None, consequences)), 12)}."
            )


def _scores(
    members: pd.DataFrame,
    table: pd.DataFrame,
    files: GeneFiles | None,
    options: CollapseSettings,
    build: str | None,
) -> tuple[Floats, str]:
    """Return each member's score, NaN for none, and the scores' source in words."""
    rows, at = np.unique(members["row"], return_inverse=True)
    if field := options.info_field:
        return as_numbers(table[field].iloc[rows], field)[at], f"the INFO field {field}"
    if options.conservation:
        scores = read_scores(options.conservation, table.iloc[rows], column=options.score_column, build=build)
        return scores[at], options.conservation
    columns = files.weight_columns if files else []
    if (len(columns) > 1 or (columns and options.score_column)) and options.score_column not in columns:
        raise InputError(
            f"Choose the group file's weights with `score_column`, by number: column {' or '.join(columns)}."
        )
    return members["score"].to_numpy(float), "the group file's weights"


def _check_scores(
    rows: pd.Series[int], scores: Floats, source: str, table: pd.DataFrame, least: float
) -> str:
    """Return a sentence on how many variants have a score, or raise it if their share is under `least`."""
    scored, total = rows[np.isfinite(scores)].nunique(), rows.nunique()
    note = f"{scored:,} of the genes' {total:,} rare variants have a score in {source}"
    if not scored or scored < least * total:
        without = table.iloc[rows[np.isnan(scores)][:4]]
        raise InputError(
            f"{note}; {examples(without['chrom'] + ':' + without['pos'].astype(str))} have none. Check that "
            "the scores use the genotypes' genome build, or name another source as `conservation`. "
            "If few are expected, lower `min_match`."
        )
    return f"{note}."
