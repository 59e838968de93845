"""Label SNPs with the genes that they lie in, and choose among them by `where`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from gxgscan.data import Flags, exclusions
from gxgscan.errors import InputError
from gxgscan.features.fields import FAILS_WHERE, OWN_INFO, TRANSCRIPT, choose_fields
from gxgscan.features.membership import assign_genes
from gxgscan.io.genotypes import Genotypes
from gxgscan.qc import Variants
from gxgscan.settings import CollapseSettings, SnpSettings


def labelled_snps(genotypes: Genotypes, options: SnpSettings, decode: Callable[..., Variants]) -> Variants:
    """Return the SNPs that pass `options.where`. `decode` is `quality_control` with all but its genotypes.

    With `options.genes`, their table has a column `gene`: a name, several with commas between, or NaN.
    It has a column `cm` if the genotypes have a genetic map.
    """
    variants = (
        _chosen(genotypes, options, decode)
        if options.genes or options.where is not None
        else decode(genotypes)
    )
    if not genotypes.centimorgans:
        return variants
    return replace(variants, table=variants.table.assign(cm=variants.table["id"].map(genotypes.centimorgans)))


def _chosen(genotypes: Genotypes, options: SnpSettings, decode: Callable[..., Variants]) -> Variants:
    choice = choose_fields(options.where, genotypes, options.genes)
    files = choice.read_gene_files(options.genes, genotypes, None)
    variants = decode(
        genotypes.keeping(choice.names(TRANSCRIPT)),
        info_fields=choice.names(OWN_INFO),
        annotate=choice.reads_annotation and not (files and files.annotations),
    )
    table = variants.table
    members, counts = assign_genes(
        variants, files, min_match=CollapseSettings.min_match, is_partial=genotypes.selection.is_partial
    )
    in_no_gene = pd.DataFrame({"row": np.setdiff1d(np.arange(len(table)), members["row"]), "values": ""})
    members = pd.concat([members, in_no_gene], ignore_index=True)
    passes, notes = choice.passing(members, table)
    members = members[passes]
    if files:
        named = members[["row", "gene"]].dropna().drop_duplicates().sort_values("gene")
        if named.empty:
            raise InputError(
                f"None of the {len(table):,} SNPs that passed QC is in a gene of {files.source}. "
                "Give other `genes`, or leave them out."
            )
        labels = (named["gene"] + ",").groupby(named["row"]).sum().str[:-1]
        table = table.assign(gene=labels.reindex(table.index).astype("str"))
        notes.append(f"{len(labels):,} SNPs lie in {named['gene'].nunique():,} genes.")
    counts["notes"] = [*variants.counts["notes"], *counts["notes"], *notes]
    variants = replace(variants, table=table, counts=variants.counts | counts)
    return _only(variants, table.index.isin(members["row"]))


def _only(variants: Variants, kept: Flags) -> Variants:
    if kept.all():
        return variants
    failing = exclusions("variant", variants.table["variant"][~kept], FAILS_WHERE)
    dropped = variants.counts["variants_dropped"] | {FAILS_WHERE: len(failing)}
    return replace(
        variants,
        table=variants.table[kept].reset_index(drop=True),
        minor_counts=variants.minor_counts[kept],
        annotations=variants.annotations[:0],
        excluded=pd.concat([variants.excluded, failing], ignore_index=True),
        counts=variants.counts | {"variants_kept": int(kept.sum()), "variants_dropped": dropped},
    )
