"""The inputs of a run, opened from files or taken from memory, in the one form that `analyse` takes."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features import collapse, join_features
from gxgscan.features.arrays import Matrix, features_from_values
from gxgscan.features.snps import snp_features
from gxgscan.features.targets import is_file, target_entries
from gxgscan.io.builds import check_build
from gxgscan.io.genotypes import Genotypes, read_genotypes
from gxgscan.io.genotypes.calls import Sites
from gxgscan.io.genotypes.selection import VariantSelection
from gxgscan.io.sample_tables import rename_samples
from gxgscan.io.structure_files import StructureFiles
from gxgscan.io.text import file_and_sheet
from gxgscan.io.traits import align, column_beside, expand_names, read_column, read_trait, trait_from_values
from gxgscan.settings import (
    COMMON_MAF,
    CohortFiles,
    CollapseSettings,
    Execution,
    Progress,
    QcSettings,
    RunConfig,
    SearchSettings,
    as_json,
    as_tuple,
)

_FOR_BOTH_FILES = ["exclude", "update_sex", "chr_set", "hard_call_threshold"]
"""The reading options that apply to common SNPs too. Their samples are those that the genes keep."""
_FOR_THE_SAME_FILES = ["min_gq", "min_dp", "bgen_ref", "sample"]
"""These apply to them only if they come from the genes' own files, since an array has no GQ or DP."""


@dataclass(frozen=True)
class Inputs:
    """A trait, and a way to make features on the samples that are left to analyse."""

    trait: Trait
    make_features: Callable[[Trait], Features]
    """It decodes the genotypes, applies QC and collapses them. It may drop more samples, but adds none."""
    columns: dict[str, pd.Series[Any]] = field(default_factory=dict)
    """The "exposure" and the "folds", if given, by sample ID. A sample whose value is NaN is not analysed."""
    genes_against_snps: bool = False
    """Whether to search only pairs of a gene and a SNP, unless the settings restrict the search."""
    paths: Sequence[Path] = ()
    """Every file that is read."""
    origin: dict[str, Any] = field(default_factory=dict)
    """The entries of `run.json` that say where the inputs came from."""
    seconds: float = 0.0
    """The time that opening them took."""
    genotypes: Sequence[Genotypes] = ()
    """The files in which to find a variant of `condition` that is no feature."""
    structure: StructureFiles = field(default_factory=StructureFiles)

    def analysed_trait(self) -> Trait:
        """Return the trait on the samples that have every column."""
        trait = self.trait
        for column in self.columns.values():
            trait = trait.only_samples(
                trait.samples.difference(column.index[column.isna()]), f"{column.name} is missing"
            )
        return trait


def open_files(config: RunConfig, execution: Execution, command: Sequence[str] | None = None) -> list[Inputs]:
    """Open a run's files, and return the inputs of each of its traits.

    The traits are read now, and the calls only when the features are made.
    """
    started = time.perf_counter()
    named = {"exposure": config.search.exposure, "folds": config.search.fold_column}
    names = {role: name for role, name in named.items() if name is not None}
    genotypes = _open_genotypes(config.cohort, execution.threads, names)
    cohorts = _cohort_of_each_trait(config.cohort, genotypes)
    traits = [_read_trait_and_columns(cohort, genotypes, names) for cohort in cohorts]
    make, opened = _feature_maker(config, genotypes, execution.progress)
    paths = [*files_named(config.cohort, genotypes), *(path for each in opened for path in each.inputs)]
    structure = StructureFiles.opened(config.structure, execution.threads, config.cohort.selection.chr_set)
    paths += structure.paths
    if config.collapse:
        paths += existing_files(config.collapse.genes, config.collapse.conservation, config.collapse.pathways)
    paths = list(dict.fromkeys([*paths, *existing_files(target_entries(config.search), config.snps.genes)]))
    origin = {
        "command": command and list(command),
        "directory": str(Path.cwd()),
        "inputs": [{"path": str(path), "bytes": path.stat().st_size} for path in paths],
    }
    each_trait, seconds = [], (time.perf_counter() - started) / len(traits)
    for cohort, (trait, columns) in zip(cohorts, traits, strict=True):
        if "folds" in columns:
            _check_folds(config.search, columns["folds"])
        own = origin | {"recipe": as_json(replace(config, cohort=cohort))}
        each_trait.append(
            Inputs(trait, make, columns, len(opened) > 1, paths, own, seconds, opened, structure)
        )
    return each_trait


def open_cohort(
    files: CohortFiles, threads: int | None, **names: str
) -> tuple[Genotypes, Trait, dict[str, pd.Series[Any]]]:
    """Open the genotypes, and read one trait and further columns with sample IDs as the genotypes spell them.

    `names` gives each further column's name by its role, such as "exposure". It comes from a table of
    covariates if one has it, else from the trait's table, and in a genotype table it is not taken for a SNP.
    """
    genotypes = _open_genotypes(files, threads, names)
    if len(_cohort_of_each_trait(files, genotypes)) > 1:
        raise InputError("This command takes one `trait` at a time. Run it once for each.")
    return genotypes, *_read_trait_and_columns(files, genotypes, names)


def _open_genotypes(files: CohortFiles, threads: int | None, names: dict[str, str]) -> Genotypes:
    others = [*names.values(), *_outcome_columns(files)]
    return read_genotypes(files.genotypes, not_genotypes=others, threads=threads, **vars(files.selection))


def _outcome_columns(files: CohortFiles) -> list[str]:
    """Return the columns of the events, and those of the traits if there are several."""
    typed = files.several or files.trait
    traits = expand_names(typed.trait or "")
    return [*(traits if len(traits) > 1 else []), *expand_names(typed.event or "")]


def _cohort_of_each_trait(files: CohortFiles, genotypes: Genotypes) -> list[CohortFiles]:
    """Return `files` once for each trait that it names. A column's own name may hold a comma."""
    typed = files.trait
    names = expand_names(typed.trait or "")
    if not typed.trait or names in ([], [typed.trait]):
        return [files]
    table = typed.pheno or genotypes
    with suppress(InputError):
        read_column(table, typed.trait, id_column=typed.id_column)
        return [files]
    names = [str(read_column(table, name, id_column=typed.id_column).name) for name in names]
    events: Sequence[str | None] = expand_names(typed.event or "") or [None]
    if len(events) not in (1, len(names)):
        raise InputError(
            f"`event` names {len(events)} columns for {len(names)} traits. Give one for all, or one for each."
        )
    several = replace(typed, trait=",".join(names)) if len(names) > 1 else None
    return [
        replace(files, trait=replace(typed, trait=name, event=event), several=several)
        for name, event in zip(names, cycle(events))
    ]


def _read_trait_and_columns(
    files: CohortFiles, genotypes: Genotypes, names: dict[str, str]
) -> tuple[Trait, dict[str, pd.Series[Any]]]:
    options = dict(vars(files.trait))
    table = options.pop("pheno") or genotypes
    not_covariates = [*_outcome_columns(files), *as_tuple(names.get("folds"))]
    as_written = read_trait(table, not_covariates=not_covariates, **options)
    everyone = genotypes.samples.union(list(genotypes.unselected), sort=False)
    trait = rename_samples(as_written, everyone, genotypes.own_table)
    tables = [*files.trait.covar, table]
    columns = {
        role: column_beside(as_written, tables, name, files.trait.id_column).set_axis(trait.samples)
        for role, name in names.items()
    }
    return trait, columns


def _check_folds(settings: SearchSettings, folds: pd.Series[Any]) -> None:
    if settings.was_given("folds") and settings.folds != folds.nunique():
        raise InputError(
            f"`folds={settings.folds}` disagrees with `fold_column`, which gives {folds.nunique():,} folds. "
            "Give only one of them."
        )


def _feature_maker(
    config: RunConfig, genotypes: Genotypes, progress: Progress | None
) -> tuple[Callable[[Trait], Features], list[Genotypes]]:
    """Return `Inputs.make_features`, and what it reads: the run's own genotypes, then any common SNPs."""
    if not (collapsing := config.collapse):
        return partial(snp_features, genotypes, qc=config.qc, progress=progress, **vars(config.snps)), [
            genotypes
        ]
    opened = list(_open_common_snps(config, genotypes)) if config.common.common_snps else [genotypes]
    make = partial(collapse, opened[0], qc=config.qc, progress=progress, **vars(collapsing))
    if len(opened) == 1:
        return make, opened
    typed = opened[1].samples.union(list(genotypes.unselected))
    snp_qc = _common_snp_qc(config.common.common_maf, collapsing)
    return partial(_burdens_and_snps, make, opened[1], typed, snp_qc, progress), opened


def files_named(cohort: CohortFiles, genotypes: Genotypes) -> list[Path]:
    """Return every file of a cohort: its genotypes, its lists and its tables."""
    return [*genotypes.inputs, *existing_files(cohort.trait.pheno, cohort.trait.covar)]


def existing_files(*settings: Any) -> list[Path]:
    """Return the files that the values of some settings name. Each value is None, one entry or several."""
    return [file_and_sheet(entry)[0] for entries in settings for entry in as_tuple(entries) if is_file(entry)]


@dataclass(frozen=True)
class _SharedExclusions(VariantSelection):
    """The selection from one of two sets of genotypes. A list to exclude need match in only one of them."""

    unmatched: dict[Path | None, int] = field(default_factory=dict)
    """For each list that matched nothing in a set, the `id` of its selection. Both hold this one object."""

    def account(self, sites: Sites) -> list[str]:
        notes = []
        for each in self.lists:
            try:
                notes.append(each.account(sites))
            except InputError:
                missed_first = self.unmatched.setdefault(each.listing.path, id(self))
                if each.listing.option != "exclude" or missed_first != id(self):
                    raise
        return notes


def _open_common_snps(config: RunConfig, genotypes: Genotypes) -> tuple[Genotypes, Genotypes]:
    """Return the genes' genotypes and the common SNPs', which share the lists of variants to exclude."""
    common, selection = config.common, config.cohort.selection
    are_same = {each.resolve() for each in common.common_snps} <= {
        each.resolve() for each in config.cohort.genotypes
    }
    options = {name: getattr(selection, name) for name in _FOR_BOTH_FILES + _FOR_THE_SAME_FILES * are_same}
    arrays = read_genotypes(
        common.common_snps, extract=common.common_extract, threads=genotypes.threads, **options
    )
    check_build(arrays.paths[0], arrays.build, genotypes.build)
    if (selection.min_gq or selection.min_dp) and not are_same:
        note = "--min-gq and --min-dp apply only to the genes' genotypes."
        arrays = replace(arrays, opening_notes=[*arrays.opening_notes, note])
    unmatched: dict[Path | None, int] = {}
    genotypes, arrays = (
        replace(each, selection=_SharedExclusions(**vars(each.selection), unmatched=unmatched))
        for each in (genotypes, arrays)
    )
    return genotypes, arrays


def _common_snp_qc(least_maf: float | None, genes: CollapseSettings) -> QcSettings:
    qc = QcSettings.for_snps(maf=max(COMMON_MAF, genes.largest_maf) if least_maf is None else least_maf)
    if qc.maf < genes.largest_maf:
        raise InputError(
            f"With `common_maf={qc.maf:g}` below `max_maf={genes.largest_maf:g}`, one variant could be a SNP "
            "and part of a burden. Raise the first, or lower the second."
        )
    return qc


def _burdens_and_snps(
    make_burdens: Callable[[Trait], Features],
    arrays: Genotypes,
    typed: pd.Index[str],
    qc: QcSettings,
    progress: Progress | None,
    trait: Trait,
) -> Features:
    """Make genes' burdens and the common SNPs of `arrays`, on the samples that have both."""
    trait = trait.only_samples(typed, "--common-snps has no calls")
    burdens = make_burdens(trait)
    snps = snp_features(arrays, trait.for_samples(burdens.samples), qc=qc, progress=progress)
    notes = [f"Common SNPs: {note.replace('--extract', '--common-extract')}" for note in snps.counts["notes"]]
    excluded = snps.excluded[snps.excluded["kind"] != "sample"]
    joined = join_features(burdens, replace(snps, excluded=excluded, counts=snps.counts | {"notes": notes}))
    # Where one file gives both kinds, each pass drops the variants that the other uses.
    dropped = joined.excluded
    used = (dropped["kind"] == "variant") & dropped["id"].isin(joined.variants["variant"])
    return replace(joined, excluded=dropped[~used].reset_index(drop=True))


def in_memory(given: Features | Matrix, values: Any, columns: dict[str, Any], **coding: Any) -> Inputs:
    """Return the inputs that a Python user gave.

    `values` is a `Trait` or a value for each sample, `columns` are as in `Inputs` but not yet matched to
    the samples, and `coding` holds the `covariates`, `event` and so on of a trait given as values.
    """
    features = given if isinstance(given, Features) else features_from_values(given)
    labelled = isinstance(given, Features | pd.DataFrame)
    if isinstance(values, Trait):
        _refuse_coding(coding)
        trait = rename_samples(values, features.samples, None)
    else:
        trait = trait_from_values(values, samples=features.samples, labelled=labelled, **coding)
    if not features.samples.isin(trait.samples).any():
        raise InputError(
            f"The features and the trait share no sample ID. The features have "
            f"{list(features.samples[:3])} and the trait has {list(trait.samples[:3])}."
        )
    aligned = _aligned(columns, features.samples, labelled=labelled)
    features = features.only_samples(trait.samples, "no trait or covariate value")
    return Inputs(trait, partial(_features_for, features, aligned), aligned)


def made_for(
    given: Features | Callable[[Trait], Features], values: Any, columns: dict[str, Any], **coding: Any
) -> Inputs:
    """Do as `in_memory`, but make the features anew on the samples of this trait."""
    make = given.remake if isinstance(given, Features) else given
    assert make
    if isinstance(values, Trait):
        _refuse_coding(coding)
        trait = values
    else:
        is_numbered = not isinstance(values, pd.Series) or isinstance(values.index, pd.RangeIndex)
        samples = given.samples if isinstance(given, Features) and is_numbered else None
        trait = trait_from_values(values, samples=samples, **coding)
    return Inputs(trait, make, _aligned(columns, trait.samples, labelled=True))


def _refuse_coding(coding: dict[str, Any]) -> None:
    if extra := [name for name, value in coding.items() if value is not None]:
        raise InputError(f"This trait has been read already, so give `{extra[0]}` to read_trait instead.")


def _aligned(columns: dict[str, Any], samples: pd.Index[str], *, labelled: bool) -> dict[str, pd.Series[Any]]:
    aligned = {}
    for role, column in columns.items():
        if isinstance(column, str):
            raise InputError(f'Give the {role} as a column, such as read_column(table, "{column}").')
        column = align(column, samples, f"The {role}", labelled=labelled)
        aligned[role] = column.rename(role if column.name is None else str(column.name))
    return aligned


def _features_for(features: Features, columns: dict[str, pd.Series[Any]], trait: Trait) -> Features:
    """Return the features on the samples of `trait`, which are those that have every column."""
    if features.remake and columns and not features.samples.isin(trait.samples).all():
        # Frequencies and QC are those of the analysed samples, as on the command line.
        remade = features.remake(trait)
        if remade.samples.isin(features.samples).all():
            return remade
        return features.remake(trait.only_samples(features.samples, "not among the features' samples"))
    for column in columns.values():
        features = features.only_samples(column.dropna().index, f"{column.name} is missing")
    return features
