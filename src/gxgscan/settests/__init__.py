"""Burden, SKAT, SKAT-O and SPA tests of every gene's rare variants, or of listed pairs of genes."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gxgscan.data import Codes, Features, Integers, SparseCodes, Trait, exclusions
from gxgscan.errors import InputError
from gxgscan.features import gene_variants
from gxgscan.features.burdens import burden_codes, called_copies
from gxgscan.features.conditioning import conditioned, find_conditions
from gxgscan.features.targets import FeatureFinder
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.sample_tables import rename_samples
from gxgscan.io.structure_files import StructureFiles, StructureKeyword
from gxgscan.io.tables import examples, read_rows
from gxgscan.models import fit_null_model
from gxgscan.qc import Variants
from gxgscan.result import save_folder, write_tsv
from gxgscan.result.account import account_of_samples, as_text, describe_trait
from gxgscan.result.words import counted, format_p
from gxgscan.settests.tester import SetTester, check_settings, run_tests
from gxgscan.settings import (
    SET_TESTS,
    FilePath,
    Progress,
    QcSettings,
    SetSettings,
    as_json,
    as_tuple,
    checked_alpha,
    split_names,
)
from gxgscan.structure import with_structure

__all__ = ["SetResult", "SetTester", "set_tests"]

MAX_SET_VARIANTS = 5000
"""SKAT's work grows with the cube of a set's variants."""
MAX_CARRIER_CALLS = 100_000_000
MAX_SHARED_CARRIERS = 20_000_000
"""These two bound a set's memory. Only common variants, or a biobank's largest genes, pass them."""
RECORD_FILE = "sets.json"
TABLE_FILES = {"table": "sets.tsv", "excluded": "excluded.tsv"}
_ROWS_SHOWN = 10
_REASONS_SHOWN = 20


@dataclass(frozen=True, repr=False, eq=False)
class SetResult:
    """The results of `set_tests`. Printing it shows the leading sets."""

    table: pd.DataFrame
    """One row per set, sorted by its smallest p-value."""
    excluded: pd.DataFrame
    """Each dropped sample, variant, set or covariate, with its reason."""
    run: dict[str, Any]
    """The contents of `sets.json`: inputs, settings and counts."""
    account: str
    """A few lines that say which samples were analysed, and what was left out."""

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write `sets.tsv`, `excluded.tsv` and `sets.json`. `force` replaces an earlier result's files."""
        record_path = Path(folder) / RECORD_FILE
        with save_folder(record_path, self.run, force=force, inputs=self.run["inputs"]) as staging:
            for name, file in TABLE_FILES.items():
                write_tsv(getattr(self, name), staging / file)

    def __repr__(self) -> str:
        significant, head = (
            (self.table["p_adj"] <= self.run["settings"]["alpha"]).sum(),
            self.table.head(_ROWS_SHOWN),
        )
        shown = head[["set", "n_variants", "carriers"]].copy()
        for name in ["p_adj", *_p_columns(head)]:
            marks = ["<" if name in bounds.split(",") else "" for bounds in head["upper_bounds"].fillna("")]
            shown[name] = [mark + format_p(p) for mark, p in zip(marks, head[name], strict=True)]
        return (
            f"Significant, corrected for all sets and tests: {significant:,} of "
            f"{counted(len(self.table), 'set')}.\n" + shown.to_string(index=False)
        )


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
    names = tuple(name.lower().replace("-", "") for name in split_names(tests))
    settings = SetSettings(names, beta, n_permutations, seed, checked_alpha(alpha))
    check_settings(settings, len(trait.samples))
    files = StructureFiles.from_keywords(structure, kinship, loco)
    listed = None if pairs is None else _read_pairs(pairs)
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
    sets, skipped, pair_counts = (genes, {}, {}) if listed is None else _pool_pairs(listed, genes)
    for name, own in list(sets.items()):
        if reason := _past_a_limit(calls[own], with_spa="spa" in names):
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
    options = gene_options | asdict(settings) | {"tests": list(names), "condition": list(conditions)}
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
        _ranked(pd.DataFrame([tested[name] for name in sets])),
        excluded,
        run,
        _account(counts, trait, excluded),
    )


def _burdens(variants: Variants, genes: dict[str, Integers]) -> Features:
    """Return who carries each gene, from which `condition` and the load of rare variants are taken."""
    sizes, rows = [len(each) for each in genes.values()], np.concatenate(list(genes.values()))
    codes = burden_codes(variants.minor_counts, np.cumsum([0, *sizes]), rows=rows)
    listed = variants.table.iloc[rows].assign(feature=np.repeat(list(genes), sizes)).reset_index(drop=True)
    firsts = listed.drop_duplicates("feature").reset_index(drop=True)
    # One gene's masks come together and share variants, so each joins the mask before it.
    shares = [len(np.intersect1d(first, second)) > 0 for first, second in pairwise(genes.values())]
    table = firsts[["feature", "chrom"]].assign(kind="gene", overlap=np.cumsum(~np.array([False, *shares])))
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


def _read_pairs(pairs: FilePath | Sequence[FilePath | Sequence[str]]) -> list[Sequence[str]]:
    """Return the listed pairs, with each file replaced by its lines."""
    listed: list[Sequence[str]] = []
    for entry in [pairs] if isinstance(pairs, str | os.PathLike) else pairs:
        listed += read_rows(entry) if isinstance(entry, str | os.PathLike) else [entry]
    if not listed or not all(map(len, listed)):
        raise InputError("The list of gene pairs is empty, or has an empty row; give two gene names per row.")
    return listed


def _pool_pairs(
    listed: list[Sequence[str]], genes: dict[str, Integers]
) -> tuple[dict[str, Integers], dict[str, str], dict[str, int]]:
    """Return each pair's rows of the variants, why the other pairs are left out, and the list's counts."""
    finder = FeatureFinder(list(genes))
    find, listed = finder.find, finder.without_padding(listed)
    if not listed:
        raise InputError("The list of gene pairs has only a header; give two gene names per row.")
    sets, skipped, n_matched = {}, {}, 0
    for pair in listed:
        if absent := [name for name in pair if find(name) is None]:
            skipped[",".join(pair)] = f"{absent[0]} is not among the genes with rare variants"
        else:
            names = sorted({str(find(name)) for name in pair})
            sets[",".join(names)] = np.unique(np.concatenate([genes[name] for name in names]))
            n_matched += 1
    counts = {
        "pairs_listed": len(listed),
        "pairs_matched": n_matched,
        "pairs_repeated": n_matched - len(sets),
    }
    return sets, skipped, counts


def _past_a_limit(counts: Codes | SparseCodes, with_spa: bool) -> str | None:
    """Return the reason why a set is too large to test, or None if it is not."""
    counts = csr_array(counts)
    if counts.shape[0] > MAX_SET_VARIANTS:
        return f"more than {MAX_SET_VARIANTS:,} variants"
    carried = np.unique(counts.indices[counts.data > 0], return_counts=True)[1]
    if len(carried) * counts.shape[0] > MAX_CARRIER_CALLS:
        return f"carriers x variants is above {MAX_CARRIER_CALLS:,}"
    if with_spa and carried @ (carried - 1) > 2 * MAX_SHARED_CARRIERS:
        return f"SPA's pairs of variants share more than {MAX_SHARED_CARRIERS:,} carriers"
    return None


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Add `p_adj`, Bonferroni's correction of a set's smallest p for every set and test, and sort by it.

    Sets that reach the same upper bound are sorted by their large-sample p-values.
    """
    p_values = table[_p_columns(table)]
    smallest = p_values.min(axis=1)
    table.insert(4, "p_adj", (smallest * p_values.count().sum()).clip(upper=1))
    marks, tie_breaks = [], np.zeros(len(table))
    large_sample = table.filter(like="_asymptotic").min(axis=1)
    for row, bounds in enumerate(table["upper_bounds"]):
        is_bound = any(name in p_values and table[name][row] == smallest[row] for name in bounds)
        marks.append(",".join(["p_adj", *bounds] if is_bound else bounds) or None)
        tie_breaks[row] = large_sample[row] if is_bound else 0
    table["upper_bounds"] = pd.array(marks, dtype="str")
    return table.iloc[np.lexsort([tie_breaks, smallest.to_numpy()])].reset_index(drop=True)


def _p_columns(table: pd.DataFrame) -> list[str]:
    return [f"p_{name}" for name in SET_TESTS if f"p_{name}" in table]


def _account(counts: dict[str, Any], trait: Trait, excluded: pd.DataFrame) -> str:
    lines = account_of_samples(counts, describe_trait(trait))
    lines.append(("Variants", f"{counts['variants_kept']:,} kept, of {counts['variants_read']:,} read"))
    said = trait.structure.record["sentences"] if trait.structure else []
    lines += [("" if place else "Structure", sentence) for place, sentence in enumerate(said)]
    if "pairs_listed" in counts:
        matched = f"{counts['pairs_matched']:,} of the {counts['pairs_listed']:,} listed matched the genes"
        repeated = (
            f"; {counted(counts['pairs_repeated'], 'repeat')} dropped" if counts["pairs_repeated"] else ""
        )
        lines.append(("Pairs", matched + repeated))
    left_out = excluded.query("kind != 'sample'").groupby(["kind", "reason"], sort=False)
    for (kind, reason), rows in islice(left_out, _REASONS_SHOWN):
        lines.append(
            ("Left out", f"{counted(len(rows), 'set' if kind == 'feature' else str(kind))}: {reason}")
        )
    if left_out.ngroups > _REASONS_SHOWN:
        lines.append(("Left out", "more, for the reasons in excluded.tsv"))
    return as_text(lines)
