"""Open the files that a command names, as the inputs of a run."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features import collapse
from gxgscan.features.snps import snp_features
from gxgscan.features.targets import target_entries
from gxgscan.inputs import Inputs
from gxgscan.inputs.common_snps import burdens_and_snps, common_snp_qc, open_common_snps
from gxgscan.io.genotypes import Genotypes, read_genotypes
from gxgscan.io.sample_tables import rename_samples
from gxgscan.io.structure_files import StructureFiles
from gxgscan.io.text import existing_files
from gxgscan.io.traits import column_beside, expand_names, read_column, read_trait
from gxgscan.settings import (
    CohortFiles,
    Execution,
    Progress,
    RunConfig,
    SearchSettings,
    as_json,
    as_tuple,
)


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
        make_snps = partial(snp_features, genotypes, qc=config.qc, progress=progress, **vars(config.snps))
        return make_snps, [genotypes]
    opened = list(open_common_snps(config, genotypes)) if config.common.common_snps else [genotypes]
    make = partial(collapse, opened[0], qc=config.qc, progress=progress, **vars(collapsing))
    if len(opened) == 1:
        return make, opened
    snp_qc = common_snp_qc(config.common.common_maf, collapsing)
    return partial(burdens_and_snps, make, opened[0], opened[1], snp_qc, progress), opened


def files_named(cohort: CohortFiles, genotypes: Genotypes) -> list[Path]:
    """Return every file of a cohort: its genotypes, its lists and its tables."""
    return [*genotypes.inputs, *existing_files(cohort.trait.pheno, cohort.trait.covar)]
