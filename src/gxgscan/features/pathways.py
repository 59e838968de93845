"""Gene sets as features, and the pairs in which they may be searched.

A pathway's burden is the number of its genes that a person carries. It holds each of those genes, so it
would seem to interact with any of them that acts alone. Before the search, each such pair therefore gets
a feature of its own: the pathway without that gene. The search is then of a list of pairs that share no
gene, and the scan, the draws and the follow-up need know nothing of pathways.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gxgscan.data import Features, Integers, exclusions
from gxgscan.errors import InputError, LimitError
from gxgscan.features.composition import pathway_levels
from gxgscan.features.targets import FeatureFinder
from gxgscan.io.genes.pathways import listed_genes
from gxgscan.io.genotypes.calls import from_dense
from gxgscan.io.tables import examples
from gxgscan.settings import SearchSettings

MAX_PAIRS = 2_000_000
MAX_CARRIERS = 500_000_000
"""The most carriers, summed over the pathways that are made without a gene. Each takes five bytes."""
Incidence: TypeAlias = "csr_array[np.int32, tuple[int, int]]"


def with_pathways(genes: Features, files: Mapping[str, dict[str, list[str]]]) -> Features:
    """Add a feature for each gene set of the files, or one for each mask where genes have several."""
    if not files:
        return genes
    table, notes = genes.table, list[str]()
    rows_of_gene = table.groupby(_gene_names(table), sort=False).indices
    finder = FeatureFinder([str(name) for name in rows_of_gene])
    masks = table["mask"].to_numpy() if "mask" in table else np.full(len(table), "")
    labels, described, members, too_small = pd.unique(masks), [], [], list[str]()
    taken = {*genes.names, *rows_of_gene}
    for path, cells in files.items():
        listed, n_before = listed_genes(cells, finder.matches), len(too_small)
        for name, entries in listed.items():
            if name in taken:
                raise InputError(f"{path} has a set called {name}, as another set or a gene is. Rename it.")
            taken.add(name)
            found = {gene for entry in entries for gene in finder.matches(entry)}
            if len(found) < 2:
                too_small.append(name)
                continue
            rows = np.sort(np.concatenate([rows_of_gene[gene] for gene in found]))
            for label in labels:
                if len(own := rows[masks[rows] == label]):
                    members.append(own)
                    described.append(
                        {"feature": f"{name}.{label}", "burden_of": name, "mask": label}
                        if label
                        else {"feature": name}
                    )
        if not (n_used := len(listed) - len(too_small) + n_before):
            raise InputError(
                f"No set of {path}, given as `pathways`, has two genes with a burden. It lists "
                f"{examples(entry for entries in listed.values() for entry in entries) or 'none'}, and the "
                f"genes are named like {examples(rows_of_gene)}. Give a GMT file that names them alike."
            )
        notes.append(
            f"{path}: {n_used:,} of its {len(listed):,} gene sets have two or more genes with a burden."
        )
    features = _with_burdens(genes, pd.DataFrame(described), members)
    left_out = exclusions("feature", too_small, "a pathway with fewer than two genes")
    return features.noting(notes, left_out, pathways=len(members))


def tertile_cut_points(n_genes: Integers) -> list[int]:
    """Return the counts at which to cut, so that a third and two thirds of the samples are nearest above.

    A set that few people carry gets the one cut point 1: carrier or not.
    """
    share_reaching = np.bincount(n_genes)[::-1].cumsum()[::-1] / len(n_genes)
    cuts = np.flatnonzero((share_reaching < 1) & (np.bincount(n_genes) > 0))
    if not len(cuts):
        return [1]
    return sorted({int(cuts[np.abs(share_reaching[cuts] - share).argmin()]) for share in (1 / 3, 2 / 3)})


def _with_burdens(features: Features, described: pd.DataFrame, members: Sequence[Integers]) -> Features:
    """Append pathways. `described` has their names, and `members` the rows of each one's genes."""
    codes, names = csr_array(features.codes), features.table["feature"].to_numpy()
    sizes = features.table["n_variants"].to_numpy()
    parts, cells, levels = [codes], [], dict(features.levels)
    for name, rows in zip(described["feature"], members, strict=True):
        n_genes = np.bincount(codes[rows].indices, minlength=codes.shape[1])
        cuts = tertile_cut_points(n_genes)
        parts.append(from_dense(pathway_levels(n_genes, cuts)[None]))
        cells.append((sizes[rows].sum(), ",".join(names[rows]), ",".join(map(str, cuts))))
        spans = [
            f"{low}-{high - 1}" if high - low > 1 else f"{low}"
            for low, high in zip([0, *cuts], cuts, strict=False)
        ]
        levels[name] = [f"{span} gene{'s' * (span != '1')}" for span in [*spans, f"{cuts[-1]}+"]]
    added = described.join(pd.DataFrame(cells, columns=["n_variants", "genes", "cut_points"]))
    table = pd.concat([features.table, added.assign(kind="pathway")], ignore_index=True)
    counts = features.counts | {"features": len(table)}
    return replace(features, table=table, codes=vstack(parts, format="csr"), levels=levels, counts=counts)


def pair_pathways(features: Features, settings: SearchSettings) -> Features:
    """Return the features with `pairs` set, if they include pathways. The settings name features exactly.

    Without a restriction, each pathway is paired with every other feature. An anchor that is a gene is
    paired with the pathways.
    """
    table = features.table
    is_pathway = (table["kind"] == "pathway").to_numpy()
    if not is_pathway.any() or max(settings.orders) == 1:
        return features
    if max(settings.orders) > 2 or settings.screen:
        raise InputError("`pathways` are searched in pairs, so give `order=2` or `order=1`, and no `screen`.")
    pairs = _wanted_pairs(table, settings)
    related, members = _related_features(features), _membership(table)
    # For each pathway and feature, the number of ways in which they share a gene.
    shared = members @ related
    shared = (shared + shared @ members.T).tocsr()
    shared = (shared + shared.T).tocsr()
    names = _gene_names(table)
    pairs = pairs[names[pairs[:, 0]] != names[pairs[:, 1]]]
    clashes = np.asarray(shared[pairs[:, 0], pairs[:, 1]]).ravel() > 0 if len(pairs) else np.zeros(0, bool)
    both_pathways = is_pathway[pairs].all(axis=1)
    reduced, reduced_pairs = _without_partners(features, pairs[clashes & ~both_pathways], members, related)
    features, kept = _in_place_of_unused(reduced, pairs[~clashes], reduced_pairs)
    if not len(kept):
        raise InputError(
            "Every pair that was asked for shares its genes, so none is left. Give other `pathways`."
        )
    notes = [
        f"{len(reduced_pairs):,} of the pairs are of a gene and a pathway that holds it, which is taken "
        "without that gene."
    ] * bool(len(reduced_pairs))
    if n_skipped := int(clashes.sum()) - len(reduced_pairs):
        notes.append(
            f"Pairs that are not searched, as they are of pathways that share a gene or have "
            f"no other: {n_skipped:,}."
        )
    return replace(features.noting(notes, features=len(features)), pairs=_distinct(kept))


def _gene_names(table: pd.DataFrame) -> np.ndarray:
    """Return each feature's name without its mask."""
    return table.get("burden_of", table["feature"]).fillna(table["feature"]).to_numpy()


def _wanted_pairs(table: pd.DataFrame, settings: SearchSettings) -> Integers:
    names, everything = pd.Index(table["feature"]), np.arange(len(table))
    pathways = np.flatnonzero(table["kind"] == "pathway")

    def rows(listed: Sequence[str]) -> Integers:
        return np.asarray(names.get_indexer(pd.Index(list(listed), dtype="str")), np.int64)

    if settings.combinations is not None:
        listed = [name for each in settings.combinations if len(each) == 2 for name in each]
        return _distinct(rows(listed).reshape(-1, 2))
    if settings.between is not None:
        sides = [(rows(settings.between[0]), rows(settings.between[1]))]
    elif settings.anchor is not None:
        anchors = rows(settings.anchor)
        is_gene = table["kind"].to_numpy()[anchors] == "gene"
        sides = [(anchors[is_gene], pathways), (anchors[~is_gene], everything)]
    else:
        sides = [(pathways, everything)]
    if (size := sum(len(first) * len(second) for first, second in sides)) > MAX_PAIRS:
        raise LimitError(
            f"With `pathways`, the limit is {MAX_PAIRS:,} pairs, and these are about {size:,}. "
            "Name the genes of interest with `anchor`, or give fewer gene sets."
        )
    products = [np.column_stack([np.repeat(a, len(b)), np.tile(b, len(a))]) for a, b in sides]
    return _distinct(np.concatenate(products))


def _distinct(pairs: Integers) -> Integers:
    """Return the pairs in order, each rising and each once."""
    base = pairs.max(initial=0) + 1
    return np.column_stack(np.divmod(np.unique(pairs.min(axis=1) * base + pairs.max(axis=1)), base))


def _incidence(rows: Integers, columns: Integers, shape: tuple[int, int]) -> Incidence:
    return csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=shape)


def _related_features(features: Features) -> Incidence:
    """Return features x features: above 0 for two masks of one gene, or two features that share a variant."""
    table, n_features = features.table, len(features)
    owners = pd.Index(table["feature"]).get_indexer(pd.Index(features.variants["feature"]))
    genes, variants = pd.factorize(_gene_names(table))[0], pd.factorize(features.variants["variant"])[0]
    held = _incidence(
        np.append(np.arange(n_features), owners),
        np.append(genes, n_features + variants),
        (n_features, n_features + len(variants)),
    )
    return (held @ held.T).tocsr()


def _membership(table: pd.DataFrame) -> Incidence:
    """Return features x features: 1 where the first is a pathway that holds the second."""
    genes = table["genes"].reset_index(drop=True).dropna().str.split(",").explode()
    columns = pd.Index(table["feature"]).get_indexer(pd.Index(genes)).astype(np.int64)
    return _incidence(genes.index.to_numpy(), columns, (len(table), len(table)))


def _without_partners(
    features: Features, pairs: Integers, members: Incidence, related: Incidence
) -> tuple[Features, Integers]:
    """Append the pathway of each pair without the other feature's gene.

    Also returns, for each pair that is left with a gene, its partner, its pathway and that new feature.
    """
    table, names = features.table, _gene_names(features.table)
    new_rows: dict[tuple[int, tuple[int, ...]], int] = {}
    described, remaining, found = [], list[Integers](), []
    for pair in pairs.tolist():
        partner, pathway = sorted(pair, key=lambda row: members.indptr[row + 1] > members.indptr[row])
        own = members.indices[members.indptr[pathway] : members.indptr[pathway + 1]]
        taken_out = np.isin(own, related.indices[related.indptr[partner] : related.indptr[partner + 1]])
        if taken_out.all():
            continue
        if (key := (pathway, tuple(own[taken_out]))) not in new_rows:
            new_rows[key] = len(table) + len(remaining)
            described.append((pathway, "+".join(names[own[taken_out]])))
            remaining.append(own[~taken_out].astype(np.int64))
        found.append((partner, pathway, new_rows[key]))
    if not found:
        return features, np.empty((0, 3), np.int64)
    sources, without = map(list, zip(*described, strict=True))
    if (n_carriers := int(np.diff(csr_array(features.codes).indptr)[sources].sum())) > MAX_CARRIERS:
        raise LimitError(
            f"Taking each gene out of its `pathways` makes {len(sources):,} burdens with {n_carriers:,} "
            f"carriers in all, and the limit is {MAX_CARRIERS:,}. Name the genes of interest with `anchor`."
        )
    added = table.filter(["feature", "burden_of", "mask"]).iloc[sources].reset_index(drop=True)
    added = added.assign(without=without, feature=added["feature"] + "_without_" + without)
    return _with_burdens(features, added, remaining), np.array(found)


def _in_place_of_unused(features: Features, plain: Integers, reduced: Integers) -> tuple[Features, Integers]:
    """Give a pathway's name and row to its one reduced form, if that is all that is searched of it.

    So under a single anchor every pathway keeps its name. Returns the features and all their pairs.
    """
    pathways, versions = np.unique(reduced[:, 1:], axis=0).T
    alone = (np.bincount(pathways, minlength=1)[pathways] == 1) & ~np.isin(pathways, plain)
    order, names = np.arange(len(features)), features.table["feature"].to_numpy()
    order[pathways[alone]] = versions[alone]
    stays = ~np.isin(np.arange(len(features)), versions[alone])
    order, new_row = order[stays], np.empty(len(features), np.int64)
    new_row[order] = np.arange(len(order))
    table = (
        features.table.iloc[order].reset_index(drop=True).assign(feature=pd.array(names[stays], dtype="str"))
    )
    levels = {
        new: features.levels[old]
        for new, old in zip(names[stays], names[order], strict=True)
        if old in features.levels
    }
    features = replace(features, table=table, codes=features.codes[order], levels=levels)
    return features, new_row[np.concatenate([plain, reduced[:, [0, 2]]])]
