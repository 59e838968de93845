"""From files to a result."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gxgscan.data import Features, Trait
from gxgscan.features import collapse
from gxgscan.features.snps import snp_features
from gxgscan.io.genotypes import Genotypes
from gxgscan.pipeline.cohort import only_samples
from gxgscan.pipeline.common_snps import burdens_and_snps, genes_and_snps
from gxgscan.pipeline.recipe import Recipe
from gxgscan.pipeline.study import Study
from gxgscan.pipeline.targets import read_targets, with_absent
from gxgscan.qc import QcSettings
from gxgscan.result import Result
from gxgscan.settings import Execution


@dataclass(frozen=True)
class Prepared:
    """A recipe whose files have been read."""

    recipe: Recipe
    features: Features
    trait: Trait
    study: Study
    inputs: list[dict[str, Any]]
    directory: Path
    """Where the recipe's relative paths start."""
    seconds: float

    def with_origin(self, result: Result, command: Sequence[str]) -> Result:
        """`result`, with the record of how it came from files."""
        seconds = result.run["seconds"]
        origin = {
            "command": list(command),
            "directory": str(self.directory),
            "inputs": self.inputs,
            "recipe": self.recipe.as_json(),
            "fingerprint": self.study.fingerprint,
            "seconds": seconds | {"read": self.seconds, "total": seconds["total"] + self.seconds},
        }
        return replace(result, run=result.run | origin)


def prepare(recipe: Recipe, execution: Execution) -> Prepared:
    """Read, clean and collapse: all that comes before the search."""
    started, cohort = time.perf_counter(), recipe.cohort
    names = {role: recipe.search[role] for role in ["exposure", "fold_column"] if role in recipe.search}
    genotypes, trait = cohort.open(execution.threads, columns=list(names.values()))
    columns = {role: cohort.column(name, genotypes) for role, name in names.items()}
    # Frequencies and QC are those of the analysed samples, so the others go first.
    for column in columns.values():
        trait = only_samples(trait, column.index, f"{column.name} is missing")
    features = _features(recipe, genotypes, trait, execution)
    targets, absent = read_targets(recipe.search, features)
    if recipe.common_snps and not targets and "exposure" not in columns:
        targets = {"between": genes_and_snps(features)}
    features, settings = with_absent(features, absent), recipe.settings(targets)
    seconds = time.perf_counter() - started
    study = Study(features, trait, settings, columns.get("fold_column"), columns.get("exposure"))
    return Prepared(recipe, features, trait, study, _inputs(recipe, genotypes), Path.cwd(), seconds)


def _features(recipe: Recipe, genotypes: Genotypes, trait: Trait, execution: Execution) -> Features:
    progress = execution.progress
    if recipe.collapse is None:
        return snp_features(genotypes, trait, qc=QcSettings.for_snps(**recipe.qc), progress=progress)
    if recipe.common_snps:
        return burdens_and_snps(recipe, genotypes, trait, progress)
    qc = QcSettings.for_genes(**recipe.qc)
    return collapse(genotypes, trait, qc=qc, progress=progress, **recipe.collapse)


def _inputs(recipe: Recipe, genotypes: Genotypes) -> list[dict[str, Any]]:
    cohort, collapsing = recipe.cohort, recipe.collapse or {}
    named = [
        *genotypes.paths,
        cohort.pheno,
        cohort.trait.get("covar"),
        *(cohort.selection.get(name) for name in ["keep", "remove", "extract", "exclude", "update_sex"]),
        *cohort.selection.get("regions", []),
        *collapsing.get("genes", []),
        collapsing.get("conservation"),
        *recipe.common_snps.get("files", []),
        recipe.common_snps.get("names"),
        *(recipe.search.get(name) for name in ["anchor", "combinations"]),
        *recipe.search.get("between", []),
    ]
    # Unlike `Path.is_file`, this takes a list of names that is too long to be a path for what it is.
    paths = dict.fromkeys(Path(name) for name in named if name and os.path.isfile(name))  # noqa: PTH113
    return [{"path": str(path), "bytes": path.stat().st_size} for path in paths]
