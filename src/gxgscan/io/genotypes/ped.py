"""PLINK's text format, .ped with .map."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from gxgscan.data import MISSING, Codes
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import new_sites
from gxgscan.io.genotypes.in_memory import InMemory
from gxgscan.io.genotypes.plink_text import (
    FAM_COLUMNS,
    check_width,
    companion,
    numbered_lines,
    own_trait,
    read_variant_file,
    sample_table,
)
from gxgscan.io.genotypes.records import Header
from gxgscan.io.genotypes.source import FileOptions, damaged

NO_ALLELE = ("0", ".")


class Ped(InMemory):
    plink_coding = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        self.paths = [path, companion(path, ".map")]
        _, records = read_variant_file(self.paths[1])
        tally = _AlleleTally(len(records.chrom))
        people, rows = [], []
        for number, line in numbered_lines(path):
            if line.startswith("#"):
                continue
            cells = line.split()
            calls = cells[len(FAM_COLUMNS) :]
            if len(calls) == len(records.chrom) and all(len(call) == 2 for call in calls):
                calls = list("".join(calls))  # --compound-genotypes: AG for A G
            check_width(
                path, number, cells[: len(FAM_COLUMNS)] + calls, len(FAM_COLUMNS) + 2 * len(records.chrom)
            )
            people.append(cells[: len(FAM_COLUMNS)])
            rows.append(tally.count(calls))
            if tally.third is not None:
                raise InputError(
                    f"{path}, line {number}: variant {records.id[tally.third]} has a third allele. A .ped "
                    "holds two per variant; split such variants, or give them as VCF or pgen."
                )
        if not people:
            raise damaged(path, "it lists no samples")
        self.own_table = sample_table(people, FAM_COLUMNS)
        self.own_trait = own_trait(self.own_table)
        self.samples = self.own_table.index.tolist()
        self.codes = np.stack(rows, axis=1)
        del rows
        alleles = tally.major_first(self.codes)
        autosomes = Header([], options.chr_set, records.chrom).autosomes
        self.sites = new_sites(records.chrom, records.pos, records.id, alleles, autosomes)


class _AlleleTally:
    """Learns each variant's two alleles as the samples go by."""

    def __init__(self, n_variants: int) -> None:
        self.numbers = dict.fromkeys(NO_ALLELE, 0)
        self.seen = np.zeros((2, n_variants), dtype=np.int32)
        self.third: int | None = None

    def count(self, cells: list[str]) -> Codes:
        """One sample's copies of the allele that was seen second."""
        for name in sorted(set(cells).difference(self.numbers)):
            self.numbers[name] = len(self.numbers)
        called = np.fromiter(map(self.numbers.__getitem__, cells), dtype=np.int32).reshape(-1, 2).T
        first, second = self.seen
        for alleles in called:
            np.copyto(first, alleles, where=first == 0)
            np.copyto(second, alleles, where=(second == 0) & (alleles != first))
            if (unknown := (alleles != 0) & (alleles != first) & (alleles != second)).any():
                self.third = int(unknown.argmax())
        return np.where(called.all(axis=0), (called == second).sum(axis=0), MISSING).astype(np.int8)

    def major_first(self, codes: Codes) -> tuple[list[str], list[str]]:
        """A .ped names no reference, so take the commoner allele as REF, and recode `codes` to fit."""
        names = {number: name for name, number in self.numbers.items()}
        ref, alt = [], []
        for row, first, second in zip(codes, *self.seen.tolist(), strict=True):
            excess = np.count_nonzero(row == 2) - np.count_nonzero(row == 0)
            if excess > 0 or (excess == 0 and second and names[second] < names[first]):
                np.subtract(2, row, out=row, where=row != MISSING)
                first, second = second, first
            ref.append(names[first])
            alt.append(names[second])
        return ref, alt
