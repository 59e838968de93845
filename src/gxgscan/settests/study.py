"""Test every gene, or every listed pair of genes, of a cohort."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Integers, SparseCodes, Trait, Variants
from gxgscan.errors import InputError
from gxgscan.features import gene_variants
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.tables import examples, match_name
from gxgscan.models.null import fit_null_model, single_threaded_algebra
from gxgscan.qc import QcSettings
from gxgscan.result import write_tsv
from gxgscan.result.folder import check_outputs, write_outputs
from gxgscan.settests.scores import BETA_WEIGHTS
from gxgscan.settests.tester import TESTS, SetTester, check_options

MAX_SET_VARIANTS = 5000
"""SKAT's work grows with the cube of a set's variants."""
MAX_CARRIER_CALLS = 100_000_000
MAX_SHARED_CARRIERS = 20_000_000
"""These two bound a set's memory. Only common variants, or a biobank's largest genes, pass them."""
_RECORD_FILE, _TABLE_FILE, _EXCLUDED_FILE = "sets.json", "sets.tsv", "excluded.tsv"


@dataclass(frozen=True)
class SetResult:
    table: pd.DataFrame
    """One row per set, by its smallest p-value."""
    excluded: pd.DataFrame
    run: dict[str, Any]

    @staticmethod
    def check_folder(folder: str | Path, *, force: bool = False) -> None:
        """Check, before any long work, that `save` may write here."""
        check_outputs(Path(folder) / _RECORD_FILE, [_TABLE_FILE, _EXCLUDED_FILE], force=force)

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write `sets.tsv`, `excluded.tsv` and `sets.json`."""
        with write_outputs(Path(folder) / _RECORD_FILE, self.run, force=force) as staging:
            write_tsv(self.table, staging / _TABLE_FILE)
            write_tsv(self.excluded, staging / _EXCLUDED_FILE)


def set_tests(
    genotypes: Genotypes,
    trait: Trait,
    *,
    pairs: Sequence[Sequence[str]] | None = None,
    tests: Sequence[str] = TESTS,
    beta: tuple[float, float] = BETA_WEIGHTS,
    n_permutations: int = 1000,
    seed: int = 1,
    qc: QcSettings | None = None,
    progress: Callable[[str, float], None] | None = None,
    **gene_options: Any,
) -> SetResult:
    """Burden, SKAT, SKAT-O and SPA tests of each gene's rare variants, adjusted for the covariates.

    Parameters
    ----------
    pairs
        Test these pairs (or larger groups) of genes instead, each with its variants pooled. That tests
        joint association, not interaction.
    tests
        Any of `burden`, `skat`, `skato` and `spa`.
    beta
        The first three tests weight each variant by this beta density of its MAF; (1, 1) is no weighting.
    n_permutations
        SPA's draws; its p-value is at least 1 / (this + 1).
    **gene_options
        Which variants make up a gene: `genes`, `max_maf`, and the rest as in `gxgscan.collapse`.
    """
    check_options(tests, beta, n_permutations, seed, len(trait.samples))
    if pairs is not None and not len(pairs):
        raise InputError("The list of gene pairs is empty; give two gene names per row.")
    qc = qc or QcSettings.for_genes()
    variants, members = gene_variants(genotypes, trait, qc=qc, progress=progress, **gene_options)
    trait = trait.for_samples(variants.samples)
    sets, skipped = _sets(variants, members, pairs, tests)
    model = fit_null_model(trait)
    rows = []
    with single_threaded_algebra():
        tester = SetTester(
            model, trait.values, tests=tests, beta=beta, n_permutations=n_permutations, seed=seed
        )
        for done, (name, own) in enumerate(sets.items(), 1):
            rows.append({"set": name, **tester.test(variants.minor_counts[own], name)})
            if progress:
                progress("Testing sets", done / len(sets))
    dropped = pd.DataFrame(
        {"kind": "feature", "id": list(skipped), "reason": list(skipped.values())}, dtype="str"
    )
    cases = int(trait.values.sum()) if trait.binary else None
    options = {"tests": list(tests), "beta": beta, "n_permutations": n_permutations, "seed": seed}
    run = {
        "inputs": genotypes.paths,
        "settings": genotypes.settings | asdict(qc) | gene_options | options,
        "trait": {"name": trait.name, "case_label": trait.case_label, "covariates": list(trait.covariates)},
        "counts": variants.counts | {"samples": len(trait.samples), "cases": cases, "sets": len(sets)},
    }
    excluded = pd.concat([variants.excluded, model.excluded, dropped], ignore_index=True)
    return SetResult(_ranked(pd.DataFrame(rows), tests), excluded, run)


def _sets(
    variants: Variants, members: pd.DataFrame, pairs: Sequence[Sequence[str]] | None, tests: Sequence[str]
) -> tuple[dict[str, Integers], dict[str, str]]:
    """Each set's rows of the variants, and the reason for each set that cannot be tested."""
    rows = members["row"].to_numpy()
    genes = {str(gene): rows[places] for gene, places in members.groupby("gene", sort=False).indices.items()}
    sets, skipped = ({} if pairs else genes), {}
    for listed in pairs or ():
        found = {name: name if name in genes else match_name(name, genes) for name in listed}
        if absent := [name for name, gene in found.items() if gene is None]:
            skipped[",".join(listed)] = f"{absent[0]} is not among the genes with rare variants"
        else:
            names = sorted({str(gene) for gene in found.values()})
            sets[",".join(names)] = np.unique(np.concatenate([genes[name] for name in names]))
    for name, own in list(sets.items()):
        if reason := _past_a_limit(variants.minor_counts[own], "spa" in tests):
            skipped[name] = reason
            del sets[name]
    if not sets:
        name, reason = next(iter(skipped.items()))
        raise InputError(
            f"No set can be tested (for {name}: {reason}). Genes with rare variants: {examples(genes)}."
        )
    return sets, skipped


def _past_a_limit(counts: SparseCodes, with_spa: bool) -> str | None:
    if counts.shape[0] > MAX_SET_VARIANTS:
        return f"more than {MAX_SET_VARIANTS:,} variants"
    carried = np.unique(counts.indices[counts.data > 0], return_counts=True)[1]
    if len(carried) * counts.shape[0] > MAX_CARRIER_CALLS:
        return f"carriers x variants is above {MAX_CARRIER_CALLS:,}"
    if with_spa and carried @ (carried - 1) > 2 * MAX_SHARED_CARRIERS:
        return f"SPA's pairs of variants share more than {MAX_SHARED_CARRIERS:,} carriers"
    return None


def _ranked(table: pd.DataFrame, tests: Sequence[str]) -> pd.DataFrame:
    """Add `p_adj`, Bonferroni's correction of a set's smallest p for every set and test, and sort by it."""
    p_values = table[[f"p_{name}" for name in TESTS if name in tests]]
    smallest = p_values.min(axis=1)
    table.insert(4, "p_adj", (smallest * p_values.count().sum()).clip(upper=1))
    return table.iloc[np.argsort(smallest.to_numpy(), kind="stable")].reset_index(drop=True)
