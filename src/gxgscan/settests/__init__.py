"""Burden, SKAT, SKAT-O and SPA tests of every gene's rare variants, or of listed pairs of genes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gxgscan.data import Features, Integers, Trait, exclusions
from gxgscan.errors import InputError
from gxgscan.features import gene_variants
from gxgscan.features.burdens import burden_codes, called_copies
from gxgscan.features.conditioning import conditioned, find_conditions
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.sample_tables import rename_samples
from gxgscan.io.structure_files import StructureFiles, StructureKeyword
from gxgscan.io.tables import examples
from gxgscan.models import fit_null_model
from gxgscan.qc import Variants
from gxgscan.settests.results import SetResult, corrected_and_sorted, describe_inputs
from gxgscan.settests.sets import past_a_limit, pool_pairs, read_pairs
from gxgscan.settests.tester import SetTester, check_draw_memory, run_tests
from gxgscan.settings import (
    FilePath,
    Progress,
    QcSettings,
    SetSettings,
    as_json,
    as_tuple,
    split_names,
)
from gxgscan.structure import with_structure

__all__ = ["SetResult", "SetTester", "set_tests"]


def set_tests(
    genotypes: Genotypes,
    trait: Trait,
    *,
    pairs: FilePath | Sequence[FilePath | Sequence[str]] | None = None,
    tests: str | Sequence[str] = SetSettings.tests,
    beta: tuple[float, float] = SetSettings.beta,
    n_permutations: int = SetSettings.n_permutations,
    seed: int = SetSettings.seed,
    alpha: float = SetSettings.alpha,
    condition: FilePath | Sequence[FilePath] | None = None,
    structure: StructureKeyword = None,
    kinship: FilePath | None = None,
    loco: FilePath | None = None,
    qc: QcSettings | None = None,
    progress: Progress | None = None,
    **gene_options: Any,
) -> SetResult:
    """Run burden, SKAT, SKAT-O and SPA tests of each gene's rare variants, adjusted as a scan is.

    Parameters
    ----------
    genotypes
        From `read_genotypes`, whose `threads` also run the tests.
    trait
        From `read_trait`.
    pairs
        Test these pairs (or larger groups) of genes instead, each with its variants pooled: a list such as
        `[("A", "B")]`, or one or several files with a pair on each line. This tests joint association,
        not interaction.
    tests
        Any of `burden`, `skat`, `skato` and `spa`, as a list or with commas. Case and hyphens do not matter.
    beta
        The first three tests weight each variant by this beta density of its MAF; (1, 1) is no weighting.
    n_permutations
        The number of SPA's null draws. Its p-value is at least 1 / (this + 1).
    seed
        It decides SPA's draws, and the simulations that check an unbalanced trait's p-values.
    alpha
        The error rate at which `p_adj` is significant.
    condition
        Adjust for these variants of the genotypes, or for these genes' burdens.
    structure, kinship, loco
        Where ancestry and kinship come from, as in `scan`. By default they are estimated from `genotypes`.
    qc
        By default `QcSettings.for_genes()`.
    progress
        It is called with the name of a stage and the share of it that is done.
    **gene_options
        Which variants make up a gene: `genes`, `max_maf`, and the rest as in `gxgscan.collapse`. Every rare
        variant counts, unless `classes`, `mask`, or `conservation` with `threshold` chooses some.

    Returns
    -------
    SetResult
        `.table` has one row per set, and `.save(folder)` writes it.
    """
    settings = SetSettings(split_names(tests), beta, n_permutations, seed, alpha)
    check_draw_memory(settings, len(trait.samples))
    files = StructureFiles.from_keywords(structure, kinship, loco)
    listed = None if pairs is None else read_pairs(pairs)
    qc, gene_options = qc or QcSettings.for_genes(), _with_scheme(gene_options)

    variants, members = gene_variants(genotypes, trait, qc=qc, progress=progress, **gene_options)
    trait = rename_samples(trait, genotypes.samples, genotypes.own_table).for_samples(variants.samples)
    rows = members["row"].to_numpy()
    genes = {str(gene): rows[places] for gene, places in members.groupby("gene", sort=False).indices.items()}
    burdens, entries = _burdens(variants, genes), tuple(map(str, as_tuple(condition)))
    burdens, conditions = find_conditions(entries, burdens, trait, [genotypes], progress)
    trait, burdens = with_structure(
        conditioned(trait, conditions), burdens, *files, threads=genotypes.threads, progress=progress
    )
    calls = csr_array(variants.minor_counts)
    if len(burdens.samples) < len(variants.samples):
        calls = calls[:, variants.samples.get_indexer(burdens.samples)]
    sets, skipped, pair_counts = (genes, {}, {}) if listed is None else pool_pairs(listed, genes)
    for name, own in list(sets.items()):
        if reason := past_a_limit(calls[own], with_spa="spa" in settings.tests):
            skipped[name] = reason
    sets = {name: own for name, own in sets.items() if name not in skipped}
    if not sets:
        name, reason = next(iter(skipped.items()))
        raise InputError(
            f"No set can be tested (for {name}: {reason}). Genes with rare variants: {examples(genes)}."
        )

    model, tested, chroms = fit_null_model(trait), {}, variants.table["chrom"].to_numpy()
    by_chromosome: dict[object, dict[str, Integers]] = defaultdict(dict)
    for name, own in sets.items():
        is_left_out = model.without_chromosome and len(set(chroms[own])) == 1
        by_chromosome[chroms[own[0]] if is_left_out else None][name] = own
    for chrom, some in by_chromosome.items():
        for name, row in run_tests(model.for_chromosome(chrom), settings, calls, some, genotypes.threads):
            tested[name] = {"set": name, **row}
            if progress:
                progress("Testing sets", len(tested) / len(sets))

    counts = burdens.counts | pair_counts | {"events": trait.n_events}
    counts |= {"samples": len(trait.samples), "cases": model.n_cases, "sets": len(sets)}
    options = gene_options | asdict(settings) | {"tests": list(settings.tests), "condition": list(conditions)}
    run = {
        "inputs": [*genotypes.paths, *files.paths],
        "settings": genotypes.settings | asdict(qc) | options | as_json(files.settings),
        "trait": {
            "name": trait.name,
            "case_label": trait.case_label,
            "covariates": trait.own_covariates,
            "event": trait.event,
        },
        "counts": counts,
        "structure": trait.structure and trait.structure.record,
    }
    dropped = exclusions("feature", list(skipped), list(skipped.values()))
    excluded = pd.concat([burdens.excluded, model.excluded, dropped], ignore_index=True)
    return SetResult(
        corrected_and_sorted(pd.DataFrame([tested[name] for name in sets])),
        excluded,
        run,
        describe_inputs(counts, trait, excluded),
    )


def _burdens(variants: Variants, genes: dict[str, Integers]) -> Features:
    """Return who carries each gene, from which `condition` and the load of rare variants are taken."""
    sizes, rows = [len(each) for each in genes.values()], np.concatenate(list(genes.values()))
    codes = burden_codes(variants.minor_counts, np.cumsum([0, *sizes]), rows=rows)
    listed = variants.table.iloc[rows].assign(feature=np.repeat(list(genes), sizes)).reset_index(drop=True)
    firsts = listed.drop_duplicates("feature").reset_index(drop=True)
    # One gene's masks come together and share variants, so each joins the mask before it.
    shares = [len(np.intersect1d(first, second)) > 0 for first, second in pairwise(genes.values())]
    table = firsts[["feature", "chrom"]].assign(kind="gene", burden_of=np.cumsum(~np.array([False, *shares])))
    copies = called_copies(csr_array(variants.minor_counts)[rows])
    found = Features(table, variants.samples, codes, listed, variants.excluded, variants.counts)
    return replace(found, minor_counts=copies, markers=variants.markers)


def _with_scheme(options: dict[str, Any]) -> dict[str, Any]:
    """Add the collapsing scheme that the options imply, unless they name one."""
    if options.get("classes") or options.get("mask"):
        return options
    if options.get("conservation") or options.get("threshold") is not None:
        return {"scheme": "conservation"} | options
    return options
