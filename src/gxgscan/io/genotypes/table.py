"""Tables with one row per sample, behind the interface of the other formats."""

from __future__ import annotations

import re
from pathlib import Path

from gxgscan.io.chromosomes import autosome_count
from gxgscan.io.genotype_tables import read_genotype_table
from gxgscan.io.genotypes.calls import new_sites
from gxgscan.io.genotypes.in_memory import InMemory
from gxgscan.io.genotypes.source import FileOptions

_PLACE_IN_NAME = re.compile(r"((?:chr)?(?:\d{1,2}|X|Y|MT?)):(\d{1,12})(?!\d)", re.IGNORECASE)


class Table(InMemory):
    mixes_in_traits = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        table = read_genotype_table(
            path, not_genotypes=options.not_genotypes, hard_call_threshold=options.hard_call_threshold
        )
        self.paths, self.samples, self.codes = [path], table.samples.tolist(), table.codes
        self.own_table, self.own_trait, self.plink_coding = table.other, table.own_trait, table.plink_coding
        self.half_calls = table.half_calls
        places = [_PLACE_IN_NAME.match(name) for name in table.names]
        chrom = [place[1] if place else "" for place in places]
        pos = [int(place[2]) if place else 0 for place in places]
        ref, alt = zip(*table.alleles, strict=True)
        self.sites = new_sites(chrom, pos, table.names, (ref, alt), options.chr_set or autosome_count(chrom))
