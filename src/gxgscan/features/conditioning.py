"""Conditional analysis: variants or genes that the user names become covariates of the null model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Codes, Features, Flags, Floats, Trait, exclusions
from gxgscan.errors import InputError
from gxgscan.features.targets import FeatureFinder, masks_by_gene
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.calls import Calls, Sites, drop
from gxgscan.io.genotypes.selection import VariantSelection, place_spelling, unique_names, variant_spellings
from gxgscan.io.tables import examples, read_names
from gxgscan.io.text import is_file
from gxgscan.qc.ploidy import Sexes, on_x, on_y
from gxgscan.qc.variants import decode_variants
from gxgscan.settings import Progress, QcSettings, split_names

NOT_FOUND = "listed for conditioning, but not found"


def find_conditions(
    entries: Sequence[str],
    features: Features,
    trait: Trait,
    genotypes: Sequence[Genotypes],
    progress: Progress | None,
) -> tuple[Features, dict[str, Codes]]:
    """Find what the entries of `condition` name: among the features, or else in the genotype files.

    Returns
    -------
    tuple
        The features, with the lists' notes and absent names added; and for each exact
        name, its level in each of the features' samples.
    """
    if not entries:
        return features, {}
    rows, masks = {name: row for row, name in enumerate(features.names)}, masks_by_gene(features)
    finder = FeatureFinder(features.names, masks=masks)
    levels: dict[str, Codes] = {}
    unfound = set()
    for name in _possible_names(entries, rows):
        burdens = finder.burdens(exact) if (exact := finder.find(name)) else []
        if burdens and ((codes := features.dense([rows[each] for each in burdens])) != MISSING).any():
            levels |= dict(zip(burdens, codes, strict=True))
        else:
            unfound.add(name)
    aliases: dict[str, list[str]] = {}
    for files in genotypes:
        if unfound:
            found, meanings = _read_variants(files, unfound, trait, progress)
            # A feature without calls, as a replication makes of one that it lacks, takes those of the files.
            found |= {
                name: found[fits[0]] for name, fits in meanings.items() if name in rows and len(fits) == 1
            }
            levels, aliases, unfound = found | levels, aliases | meanings, unfound - meanings.keys()

    among = "the features or the genotypes' variants" if genotypes else "the features"
    finder = FeatureFinder(list(rows | levels), aliases, among, masks)
    names = finder.names(entries, "condition")
    if uncalled := [name for name in names if name not in levels or (levels[name] == MISSING).all()]:
        raise InputError(
            f"The analysis is to be adjusted for {examples(uncalled)}, for which no analysed sample has a "
            "call. Give genotypes that have it, or search without it in `condition`."
        )
    if features.selector and (genes := [name for name in names if name in rows]):
        raise InputError(
            f'`condition` names the gene {genes[0]}, which has no fixed burden under `scheme="effect"`, as '
            "its variants are chosen on the trait. Name its variants instead, or choose another `scheme`."
        )
    notes = [*finder.notes, f"Conditioned on {examples(names, 20)}."]
    features = features.noting(notes, exclusions("feature", list(finder.absent), NOT_FOUND))
    return features, {name: levels[name] for name in names}


def conditioned(trait: Trait, conditions: Mapping[str, Codes]) -> Trait:
    """Return the trait with more covariates: for each of `conditions`, an indicator of each level but one.

    A missing call takes each indicator's mean, so no sample is lost. A feature that does not vary gets one
    constant column, which the null model leaves out and reports.
    """
    if not conditions:
        return trait
    terms: dict[str, Floats] = {}
    for name, codes in conditions.items():
        called = codes != MISSING
        levels = np.unique(codes[called])
        for level in levels[1:] if len(levels) > 1 else levels:
            label = f"{name} (level {level})" if len(levels) > 2 else name
            terms[label] = np.where(called, codes == level, np.mean(codes[called] == level))
    covariates = pd.concat([trait.covariates.reset_index(drop=True), pd.DataFrame(terms)], axis=1)
    return replace(trait, covariates=covariates, condition_terms=tuple(terms))


def _possible_names(entries: Iterable[str], known: Mapping[str, int]) -> list[str]:
    """Return the names that `FeatureFinder.names` will look for."""
    lists = (
        [entry] if entry in known else read_names(entry) if is_file(entry) else split_names(entry)
        for entry in entries
    )
    return [name for names in lists for name in names]


@dataclass(frozen=True)
class _NamedVariants(VariantSelection):
    """Selects variants by their IDs or places, in either letter case."""

    spellings: frozenset[str] = frozenset()
    with_x: bool = False
    """Whether to decode all of chrX too, which shows who is male."""

    def holds(self, sites: Sites) -> Flags:
        each_site = (map(str.casefold, names) for names in variant_spellings(sites))
        return np.array([not self.spellings.isdisjoint(names) for names in each_site], dtype=bool)

    def __call__(self, sites: Sites) -> None:
        drop(sites, ~(self.holds(sites) | (self.with_x & (sites["chrom"] == "X"))), "not in --condition")


def _read_variants(
    genotypes: Genotypes, names: Iterable[str], trait: Trait, progress: Progress | None
) -> tuple[dict[str, Codes], dict[str, list[str]]]:
    """Decode the named variants on the trait's samples, whatever QC and the lists of variants say of them.

    Returns each variant's copies of the minor allele by its unique name, and the unique names of the
    variants that each of `names` fits, if any does.
    """
    typed_as = defaultdict(list)
    for name in names:
        for spelling in {name.casefold(), (place_spelling(name, genotypes.species.name) or name).casefold()}:
            typed_as[spelling].append(name)
    selection = _NamedVariants(spellings=frozenset(typed_as))
    unique, sites, codes = _decode(genotypes, selection, trait, progress)
    if (on_x(sites) | on_y(sites)).any():
        unique, sites, codes = _decode(genotypes, replace(selection, with_x=True), trait, progress)
    meanings = defaultdict(list)
    for variant, spellings in zip(unique, variant_spellings(sites), strict=True):
        for name in {name for each in spellings for name in typed_as.get(each.casefold(), ())}:
            meanings[name].append(variant)
    return dict(zip(unique, codes, strict=True)), dict(meanings)


def _decode(
    genotypes: Genotypes, selection: _NamedVariants, trait: Trait, progress: Progress | None
) -> tuple[list[str], Sites, Codes]:
    """Return the selected variants' unique names, their sites, and their codes as variants x samples."""

    def keep_named(calls: Calls, _: Sexes) -> tuple[Sites, Flags, Codes]:
        # With any other reason, a site's calls were never decoded, or are no variant's.
        named = np.isin(calls.sites["dropped"], ["", "constant", "no called genotype"])
        named[named] = selection.holds(calls.sites[named])
        return calls.sites, named, calls.rows(named).dense()

    blocks, _ = decode_variants(
        replace(genotypes, selection=selection),
        trait.samples,
        keep_named,
        qc=QcSettings(keep_filtered=True),
        not_variants=[trait.name, *trait.covariates],
        progress=progress,
    )
    sites, named, codes = map(np.concatenate, zip(*blocks, strict=True))
    return np.array(unique_names(sites), dtype=object)[named].tolist(), sites[named], codes
