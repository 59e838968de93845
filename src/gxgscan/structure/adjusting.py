"""Decide what a trait's null model must know about its samples, and say so in plain sentences."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.caching import RecentCache, digest_of
from gxgscan.data import Codes, Features, Flags, Floats, Trait
from gxgscan.errors import InputError
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.sample_matching import SampleFinder
from gxgscan.io.sample_tables import full_ids
from gxgscan.models import Structure, fit_null_model, single_threaded_algebra
from gxgscan.settings import Progress, StructureSettings
from gxgscan.structure import sentences
from gxgscan.structure.ancestry import Components
from gxgscan.structure.estimate import STAGE, StructureEstimate, estimate_structure
from gxgscan.structure.files import read_kinship, read_predictions
from gxgscan.structure.kinship import Genomic, Pairs, Relatives
from gxgscan.structure.load import rare_loads
from gxgscan.structure.markers import own_markers, read_markers
from gxgscan.structure.pedigree import pedigree_pairs
from gxgscan.structure.relatives import IDENTICAL, MOST_SAMPLES, are_identical

DUPLICATE = "a duplicate of another sample"
SAME_BY_CHANCE = 0.02
"""Twins do not share a trait value by chance, if the trait repeats its values as rarely as this."""
_ESTIMATES = RecentCache(4)
"""Keeps the costly steps for further traits on the same samples."""


def with_structure(
    trait: Trait,
    features: Features,
    settings: StructureSettings | None = None,
    other: Genotypes | None = None,
    *,
    threads: int = 1,
    progress: Progress | None = None,
) -> tuple[Trait, Features]:
    """Return the trait with its `structure`, and both arguments without duplicated samples.

    `trait` must be on the features' samples. `other` is the opened genotypes of `settings.structure`. A
    sample that those or the `loco` predictions lack is dropped too.
    """
    settings = settings or StructureSettings()
    trait, features, predictions, names = _shared_samples(trait, features, settings, other)
    codes, chromosomes = np.zeros((0, len(trait.samples)), np.int8), np.zeros(0, np.int64)
    if other:
        markers = read_markers(other, names, progress)
        codes, chromosomes = markers.codes, markers.chromosomes
    elif settings.estimate:
        codes, chromosomes = own_markers(features, threads, progress)
    key = digest_of(codes, chromosomes, not settings.kinship)
    found = _ESTIMATES.get(
        key, partial(estimate_structure, codes, chromosomes, not settings.kinship, threads, progress)
    )

    pairs, source, remarks = _known_pairs(trait, features, settings, found)
    identical = pairs.where(are_identical(pairs, codes))
    kept = ~_duplicates(identical, trait.values)
    trait, features = _only(trait, features, kept, DUPLICATE)
    pairs, predictions = pairs.take(np.flatnonzero(kept)), {k: v[kept] for k, v in predictions.items()}
    key = digest_of(key, kept, pairs.first, pairs.second)
    relatives = None
    if found.all_related or len(pairs):
        make = partial(_relatives, found, codes, kept, pairs, progress)
        relatives = _ESTIMATES.get(digest_of(key, pairs.relationship), make)

    with single_threaded_algebra():
        components = _components(found, kept, trait)
        terms = {f"PC{number}": column for number, column in enumerate(components.scores.T, 1)}
        groups = components.groups() if components else None
        sex, lacks_sex = _sex(trait, features)
        fit = partial(fit_null_model, replace(trait, structure=Structure(terms | sex)))
        # Where all are related, a rare SNP marks a family, which the mixed model allows for.
        loads = rare_loads(features, fit, of_snps=not found.all_related) if settings.estimate else {}
    terms |= sex | loads | {f"{name} squared": load**2 for name, load in loads.items()}

    record: dict[str, Any] = {
        "estimated": settings.estimate,
        "could_tell": found.components is not None,
        "markers": found.n_markers,
        "components": len(components),
        "group_sizes": [] if groups is None else np.bincount(groups)[1:].tolist(),
        "related_pairs": len(pairs),
        "identical_pairs": int((kept[identical.first] & kept[identical.second]).sum()),
        "relatives_from": source,
        "too_many_to_compare": settings.estimate and not settings.kinship and len(kept) > MOST_SAMPLES,
        "all_related": isinstance(relatives, Genomic),
        "duplicates": int((~kept).sum()),
        "load": bool(loads),
        "sex": bool(sex),
        "loco": bool(predictions),
    }
    record["sentences"] = sentences.describe(record, found, len(trait.samples), lacks_sex=lacks_sex) + remarks
    # Estimates stay out of the digest, since their last bits differ between the processors of a cluster.
    given = [*predictions.values(), pairs.relationship if settings.kinship else 0]
    digest = digest_of(key, repr(list(terms)), *given) if terms or relatives or predictions else ""
    structure = Structure(terms, relatives, groups, predictions, record, digest)
    return replace(trait, structure=structure), features


def _shared_samples(
    trait: Trait, features: Features, settings: StructureSettings, other: Genotypes | None
) -> tuple[Trait, Features, dict[str, Floats], pd.Index[str]]:
    """Drop the samples that the other genotypes or the predictions lack.

    Returns the trait, the features, the predictions, and the samples' IDs as the other genotypes spell them.
    """
    names, predictions = trait.samples, {}
    if other:
        finder = _finder(trait, features)
        rows = finder.rows(other.samples)
        if (rows < 0).all():
            raise finder.refuse(other.paths[0], "structure", other.samples)
        found, first = np.unique(rows, return_index=True)
        names = other.samples[first[found >= 0]]
        trait, features = _only(
            trait, features, np.isin(np.arange(len(trait.samples)), rows), "--structure has no calls"
        )
    if settings.loco:
        predictions = read_predictions(settings.loco, trait.name, _finder(trait, features))
        has_all = np.asarray(np.isfinite(list(predictions.values())).all(axis=0))
        if not has_all.any():
            raise InputError(
                f"{settings.loco} has no prediction for any analysed sample. Give that of {trait.name}."
            )
        names, predictions = names[has_all], {chrom: values[has_all] for chrom, values in predictions.items()}
        trait, features = _only(trait, features, has_all, "--loco has no prediction")
    return trait, features, predictions, names


def _finder(trait: Trait, features: Features) -> SampleFinder:
    table = features.markers.sample_table if features.markers else None
    return SampleFinder(
        trait.samples, trait.full_ids | ({} if table is None else full_ids(table, table.index))
    )


def _only(trait: Trait, features: Features, kept: Flags, reason: str) -> tuple[Trait, Features]:
    if kept.all():
        return trait, features
    dropped = Counter(features.counts.get("samples_dropped", {})) + Counter({reason: int((~kept).sum())})
    features = features.only_samples(features.samples[kept], reason).noting(samples_dropped=dict(dropped))
    return trait.for_samples(features.samples), features


def _known_pairs(
    trait: Trait, features: Features, settings: StructureSettings, found: StructureEstimate
) -> tuple[Pairs, list[str], list[str]]:
    """Return the pairs of relatives, where they came from, and any sentence about an unusable pedigree."""
    if settings.kinship:
        return read_kinship(settings.kinship, _finder(trait, features)), ["kinship"], []
    pairs, source = Pairs.of(len(trait.samples)), []
    if found.comparison:
        pairs, source = found.comparison.pairs, ["genotypes"]
    if not (settings.estimate and features.markers):
        return pairs, source, []
    try:
        named = pedigree_pairs(features.markers.sample_table, trait.samples)
    except InputError as error:
        return pairs, source, [f"The pedigree was not used, since {error}."]
    if not named:
        return pairs, source, []
    # A pedigree has no noise, but it cannot tell identical twins from siblings.
    return pairs.where(pairs.relationship > IDENTICAL) | named | pairs, [*source, "pedigree"], []


def _duplicates(identical: Pairs, values: Floats) -> Flags:
    """Flag the later sample of each pair that is one person twice. Identical twins stay, as relatives.

    Both have the same genotypes. Duplicates also have the same trait value, but where values repeat, as a
    case status does, twins often do too. Then only a cohort in which no such pair differs has duplicates.
    """
    flags = np.zeros(len(values), dtype=bool)
    agree = values[identical.first] == values[identical.second]
    if agree.any():
        shares = np.unique(values, return_counts=True)[1] / len(values)
        flags[identical.second[agree]] = agree.all() or shares @ shares - 1 / len(values) < SAME_BY_CHANCE
    return flags


def _relatives(
    found: StructureEstimate, codes: Codes, kept: Flags, pairs: Pairs, progress: Progress | None
) -> Relatives:
    """Return the relatives with their relationship matrix decomposed, which is the costly part."""
    relatives: Relatives = pairs
    if found.all_related and found.components is not None:
        if progress:
            progress(STAGE, 0.5)
        genomic = Genomic(codes[:, kept], found.components.scores[kept], pairs)
        relatives = pairs if genomic.kinship is None else genomic
        if progress:
            progress(STAGE, 1.0)
    return relatives


def _components(found: StructureEstimate, kept: Flags, trait: Trait) -> Components:
    """Return the components to adjust for, on the samples that are `kept`."""
    if not found.components:
        return Components(np.zeros((len(trait.samples), 0)), np.zeros(0))
    components = replace(found.components, scores=found.components.scores[kept])
    if found.all_related:  # That relationship matrix leaves them all out, so none may be dropped.
        return components
    alone = replace(trait, covariates=pd.DataFrame(), offset=None, structure=None)
    return components.beyond_selection(fit_null_model(alone).response)


def _sex(trait: Trait, features: Features) -> tuple[dict[str, Floats], bool]:
    """Return the term for sex if a feature lies on X or Y, and whether it is needed but not known."""
    markers, table = features.markers, features.table
    if not any(
        each["chrom"].isin(["X", "Y"]).any() for each in (table, features.variants) if "chrom" in each
    ):
        return {}, False
    if not markers or markers.male is None or np.isnan(markers.male).all():
        return {}, not any("sex" in name.casefold() for name in trait.own_covariates)
    male = markers.male[markers.samples.get_indexer(features.samples)]
    known = ~np.isnan(male)
    if len(np.unique(male[known])) < 2:
        return {}, False
    # Sex may itself be the trait or the exposure.
    for values in [trait.values, *features.dense(np.flatnonzero(table["kind"] == "exposure"))]:
        if np.ptp(values[known]) and np.corrcoef(male[known], values[known])[0, 1] ** 2 > 0.9:
            return {}, False
    return {"sex": np.where(known, male, male[known].mean())}, False
