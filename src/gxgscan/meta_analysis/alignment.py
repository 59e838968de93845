"""Find each feature in every cohort, and give each cohort's effects the same alleles and order.

The first cohort that has a feature gives it its name, and says which allele is counted. Counting the other
allele of one feature changes the sign of a product term, and nothing else.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gxgscan.data import Flags, Floats, Integers
from gxgscan.errors import InputError
from gxgscan.features.targets import FeatureFinder
from gxgscan.followup.linkage import LINKED_DISTANCE
from gxgscan.meta_analysis.cohorts import Cohort, exposure_sd
from gxgscan.meta_analysis.pooling import information
from gxgscan.replication.alleles import (
    Match,
    counted_frequency,
    counts_ref,
    genotype_label,
    has_turned,
    is_doubtful,
    is_palindromic,
    match_variants,
)
from gxgscan.result.words import listed

FIRST = "first in this cohort"
LEFT_OUT = "left out"
AMBIGUOUS_MAF = 0.4
"""Above this, the frequency of an A/T or C/G SNP cannot tell its strand."""
_SITE = ["variant", "chrom", "pos", "ref", "alt", "minor_allele", "maf"]

Feature = dict[Any, Any]
"""A row of `_own_features`."""


class Reading(NamedTuple):
    """How a cohort's feature stands to an earlier cohort's."""

    sign: int
    """1 if their levels run the same way, -1 if they are reversed, and 0 if they cannot be aligned."""
    status: str


def align_features(cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """Return a row for each feature of each cohort, with the columns of `_own_features` and these:

    `number` and `feature` are the same in every cohort that has it, and are missing if it is left out.
    `sign` and `status` are those of its `Reading`.
    """
    tables: list[pd.DataFrame] = []
    known = _own_features(cohorts[0]).head(0)
    for place, cohort in enumerate(cohorts):
        own = _own_features(cohort)
        numbers, readings = np.full(len(own), -1), [Reading(1, FIRST)] * len(own)
        for row, (number, reading) in _match(own, known, cohort.name).items():
            numbers[row], readings[row] = number, reading
        is_new = numbers < 0
        numbers[is_new] = len(known) + np.arange(is_new.sum())
        known = pd.concat([known, own[is_new]], ignore_index=True)
        own = own.join(pd.DataFrame(readings)).assign(cohort=place, number=pd.array(numbers, dtype="Int64"))
        own["feature"] = known["name"].array.take(numbers)
        own.loc[own["sign"] == 0, "number"] = pd.NA
        tables.append(own)
    return pd.concat(tables, ignore_index=True)


def _own_features(cohort: Cohort) -> pd.DataFrame:
    """Return each feature's `name`, `kind`, `carriers`, `labels` and span, and a SNP's site and `allele`."""
    result, record = cohort.result, cohort.record
    table = result.features[["feature", "kind", "carriers", "chrom", "start", "end"]]
    table = table.rename(columns={"feature": "name", "chrom": "feature_chrom"})
    sites = result.variants.reindex(columns=["feature", *_SITE])
    sites = sites[sites["feature"].isin(table.loc[table["kind"] == "snp", "name"])].drop_duplicates("feature")
    sites["allele"] = [each["ref" if counts_ref(each) else "alt"] for each in sites.to_dict("records")]
    table = table.join(sites.set_index("feature"), on="name").astype({"allele": "str"})
    labels = record.levels | ({record.exposure: None} if exposure_sd(cohort) else {})
    return table.assign(
        labels=pd.Series([labels.get(name) for name in table["name"]], table.index, dtype=object),
        carrier_rate=table["carriers"] / record.samples,
    ).reset_index(drop=True)


def _match(own: pd.DataFrame, known: pd.DataFrame, cohort: str) -> dict[int, tuple[int, Reading]]:
    """Return, for the rows of `own` that an earlier cohort has, the row of `known` and the reading."""
    if known.empty:
        return {}
    ours, theirs = own.to_dict("records"), known.to_dict("records")
    our_sites, their_sites = (each[each["allele"].notna()] for each in (own, known))
    matches = (
        match_variants(our_sites, their_sites.assign(id=their_sites["variant"]))
        if len(our_sites) and len(their_sites)
        else {}
    )
    strands_differ = any("strand" in match.how for match in matches.values())
    found = {}
    for entry, match in matches.items():
        row, number = int(our_sites.index[entry]), int(their_sites.index[match.row])
        found[row] = number, _by_alleles(ours[row], theirs[number], match, strands_differ)
    finder, number_of = (
        FeatureFinder(known["name"].tolist()),
        {each["name"]: at for at, each in enumerate(theirs)},
    )
    exposure = next((each["name"] for each in theirs if each["kind"] == "exposure"), None)
    for row, feature in enumerate(ours):
        if row not in found and (
            name := exposure if feature["kind"] == "exposure" else finder.find(feature["name"])
        ):
            found[row] = number_of[name], _by_name(feature, theirs[number_of[name]], cohort)
    taken = set()
    for row, (number, reading) in found.items():
        if reading.sign and number in taken:
            found[row] = number, Reading(0, f"{LEFT_OUT}: this cohort has it twice")
        elif reading.sign:
            taken.add(number)
    return found


def _by_alleles(ours: Feature, first: Feature, match: Match, strands_differ: bool) -> Reading:
    """Align a SNP by its letters. Those of an A/T or C/G SNP say nothing if the strands differ."""
    is_reversed = (counts_ref(first) != match.swapped) != counts_ref(ours)
    frequency = 1 - counted_frequency(ours) if is_reversed else counted_frequency(ours)
    how = match.how
    if strands_differ and is_palindromic(ours):
        if max(ours["maf"], first["maf"]) > AMBIGUOUS_MAF:
            return Reading(0, f"{LEFT_OUT}: neither its letters nor its frequency tell its strand")
        is_reversed = (counted_frequency(ours) > 0.5) != (counted_frequency(first) > 0.5)
        how = "strand told by frequency"
    elif is_doubtful(first, frequency):
        return Reading(0, f"{LEFT_OUT}: the counted allele is the common one in only one cohort")
    return Reading(-1, f"{how}; sign reversed") if is_reversed else Reading(1, how)


def _by_name(ours: Feature, first: Feature, cohort: str) -> Reading:
    """Align a burden, an exposure, or a SNP whose alleles one of the cohorts does not know."""
    if pd.notna(ours["allele"]) and pd.notna(first["allele"]):
        return Reading(0, f"{LEFT_OUT}: its alleles are not those of the earlier cohort")
    if ours["kind"] == "pathway":
        return Reading(1, "same name" if ours["labels"] == first["labels"] else "same name, in other bins")
    if ours["labels"] and first["labels"]:
        sign = _direction(ours["labels"], first["labels"])
        if not sign and ours["kind"] == "exposure":
            raise InputError(
                f"The exposure of {cohort} holds {listed(ours['labels'], 8)}, and that of an earlier cohort "
                f"{listed(first['labels'], 8)}. Give its categories the same names in every cohort."
            )
        told = {1: "same levels", -1: "same levels; sign reversed", 0: f"{LEFT_OUT}: its levels differ"}
        return Reading(sign, told[sign])
    frequencies = (1 - (1 - each["carrier_rate"]) ** 0.5 for each in (first, ours))
    if ours["kind"] == "snp" and has_turned(*frequencies):
        return Reading(0, f"{LEFT_OUT}: the counted allele is the common one in only one cohort")
    return Reading(1, "same name")


def _direction(ours: list[Any], first: list[Any]) -> int:
    """Return 1 or -1 if the labels that two features share stand in the same or in reverse order, else 0."""
    our_levels, levels = (
        {genotype_label(str(label)).casefold(): at for at, label in enumerate(each)} for each in (ours, first)
    )
    shared = np.array([(level, our_levels[label]) for label, level in levels.items() if label in our_levels])
    if len(shared) < 2:
        return 0
    steps = np.diff(shared, axis=0)
    return next((sign for sign in (1, -1) if (steps[:, 0] == sign * steps[:, 1]).all()), 0)


def aligned_rows(
    cohorts: Sequence[Cohort], features: pd.DataFrame, unit_factors: Floats
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return every cohort's rows, aligned; and the names of each distinct combination's features.

    A row's `combination` is its place in the second table. Its `z` is the signed normal score of the
    cohort's own product test, and `z_all_scales` that on the least favourable scale. `number_1`, `number_2`
    and so on are its features' numbers.
    """
    width = max(each.statistics.filter(regex=r"^feature_\d$").shape[1] for each in cohorts)
    tables, numbers = [], []
    for place, cohort in enumerate(cohorts):
        own = cohort.statistics
        members, signs = _numbered(own, features[features["cohort"] == place], width)
        # A cell without events leaves a test but no estimate. For an exposure, that is the carriers' cell.
        direction = own.get("direction", np.sign(own["beta"])).fillna(-1) * signs
        # Halving the smallest p that a float holds would give 0, and an infinite z.
        z, z_all_scales = (
            -ndtri(p.clip(lower=1e-300) / 2) * direction
            for p in (own["p_product"], own.get("p_all_scales", own["p_product"]))
        )
        table = own[["n", "joint_carriers", "p_product"]].assign(
            cohort=place,
            beta=own["beta"] * signs * unit_factors[place],
            se=own["se"] * unit_factors[place],
            z=z,
            z_all_scales=z_all_scales,
            **information(own["joint_carriers"].to_numpy(np.float64), cohort.case_share),
        )
        tables.append(table[signs != 0])
        numbers.append(members[signs != 0])
    rows, members = pd.concat(tables, ignore_index=True), np.concatenate(numbers)
    rows["combination"] = pd.DataFrame(np.sort(members)).groupby(list(range(width)), sort=False).ngroup()
    rows[[f"number_{place + 1}" for place in range(width)]] = members
    firsts = members[~rows["combination"].duplicated()]
    names = features.loc[features["status"] == FIRST, "name"].array
    columns = {
        f"feature_{place}": names.take(each, allow_fill=True) for place, each in enumerate(firsts.T, 1)
    }
    return rows.drop_duplicates(["combination", "cohort"], ignore_index=True), pd.DataFrame(columns)


def _numbered(table: pd.DataFrame, features: pd.DataFrame, width: int) -> tuple[Integers, Integers]:
    """Return the numbers of each row's features, padded with -1; and the product of their signs."""
    index = pd.Index(features["name"])
    named = table.reindex(columns=[f"feature_{place + 1}" for place in range(width)])
    places = np.column_stack([index.get_indexer(column) for _, column in named.items()])
    numbers = np.append(features["number"].fillna(-1).to_numpy(np.int64), -1)
    return numbers[places], np.append(features["sign"].to_numpy(), 1)[places].prod(axis=1)


def are_linked(
    cohorts: Sequence[Cohort], features: pd.DataFrame, rows: pd.DataFrame, names: pd.DataFrame
) -> Flags:
    """Mark the combinations that a run calls linked, or with two features within 1 Mb in some cohort."""
    linked = np.zeros(len(names), dtype=bool)
    for place, cohort in enumerate(cohorts):
        own, own_rows = features[features["cohort"] == place], rows[rows["cohort"] == place]
        members = own_rows.filter(regex=r"^number_\d$").to_numpy()
        spans = own.dropna(subset="number").set_index("number")
        spans = spans.assign(chrom=pd.factorize(spans["feature_chrom"])[0]).query("chrom >= 0")
        spans = spans[["chrom", "start", "end"]].astype(np.float64)
        found = np.zeros(len(members), dtype=bool)
        for one, other in combinations([spans.reindex(each).to_numpy().T for each in members.T], 2):
            gaps = np.maximum(one[1] - other[2], other[1] - one[2])
            found |= (one[0] == other[0]) & (gaps <= LINKED_DISTANCE)
        judged = cohort.result.table[cohort.result.table["verdict"] == "linked"]
        if len(judged):
            keys = (np.sort(each).T for each in (members, _numbered(judged, own, members.shape[1])[0]))
            ours, theirs = (pd.MultiIndex.from_arrays(list(each)) for each in keys)
            found |= ours.isin(theirs)
        linked[own_rows["combination"][found]] = True
    return linked
