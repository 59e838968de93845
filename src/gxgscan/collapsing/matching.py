"""Meet a gene file with the genotypes, and stop if they do not fit each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Variants
from gxgscan.errors import InputError
from gxgscan.io.cells import examples
from gxgscan.io.intervals import merge_overlaps, on_one_axis, positions_in_intervals
from gxgscan.io.variant_names import Site, find_variants

_SITE = ["chrom", "pos", "ref", "alt", "id"]
_SAME_LOCUS = 1000
"""An ID shared by variants further apart than this names different things."""


@dataclass(frozen=True)
class Matcher:
    variants: Variants
    source: str
    min_match: float

    @cached_property
    def read(self) -> pd.DataFrame:
        """The kept variants, then the dropped ones: a common variant is a match too."""
        excluded = self.variants.excluded
        dropped = excluded[excluded["kind"] == "variant"].drop(columns="id").rename(columns={"file_id": "id"})
        both = pd.concat([self.variants.table[_SITE], dropped[_SITE]], ignore_index=True)
        return both.astype({"pos": np.int64})

    def in_regions(self, regions: pd.DataFrame, *, start_in_doubt: bool) -> pd.DataFrame:
        """`gene` and `row` of each kept variant in a region."""
        table = self.variants.table
        starts, _, positions = on_one_axis(regions, table)
        if start_in_doubt and (on_start := np.isin(positions, starts)).any():
            raise InputError(
                f"{self.source} may be BED or a PLINK gene list, which count from 0 and from 1, and "
                f"{_places(table[on_start], 1)} lies on a gene's start. End its name in .bed or .glist."
            )
        regions = merge_overlaps(regions)
        entries, rows = positions_in_intervals(regions, self.read)
        genes = regions["gene"].to_numpy()
        met, inside = len(set(genes[np.unique(entries)])), len(np.unique(rows))
        listed = (
            f"{gene} at {chrom}:{start}-{end}" for gene, chrom, start, end in regions.head(4).to_numpy()
        )
        self._check(met, len(set(genes[self._within_reach(regions)])), inside, examples(listed))
        kept = rows < len(table)
        return pd.DataFrame({"gene": genes[entries[kept]], "row": rows[kept]})

    def by_name(
        self, names: Sequence[str], sites: Sequence[Site | None], genes: pd.DataFrame
    ) -> tuple[pd.DataFrame, int]:
        """`find_variants` on the kept variants, and how many of the distinct `names` the genotypes hold.

        `genes` has the `gene` of each `entry` of the names.
        """
        found = find_variants(self.read, names, sites)
        present = np.zeros(len(names), dtype=bool)
        present[found["entry"]] = True
        # The file may cover more than the genotypes do, so it is judged only where they could meet.
        absent = np.flatnonzero(~present).tolist()
        places = {at: (site.chrom, site.pos, site.pos) for at in absent if (site := sites[at])}
        expected = present.copy()
        expected[list(places)] = self._within_reach(
            pd.DataFrame(places.values(), columns=["chrom", "start", "end"])
        )
        in_met_genes = genes["entry"][genes["gene"].isin(genes["gene"][present[genes["entry"]]].unique())]
        expected[[entry for entry in in_met_genes.tolist() if sites[entry] is None]] = True
        self._check(int(present.sum()), int(expected.sum()), found["row"].nunique(), examples(names))
        kept = found[found["row"] < len(self.variants.table)]
        self._check_ids(found[found["by_id"] & found["entry"].isin(kept["entry"])], names)
        return kept, int(present.sum())

    def _within_reach(self, intervals: pd.DataFrame) -> Flags:
        """Which intervals touch the stretch of their chromosome that the genotypes cover."""
        covered = self.read.groupby("chrom")["pos"].agg(pos="min", last="max").reset_index()
        starts, ends, first = on_one_axis(intervals, covered)
        order = np.argsort(first)
        last = (first + (covered["last"] - covered["pos"]).to_numpy())[order]
        before = first[order].searchsorted(ends, "right") - 1
        return np.asarray((before >= 0) & (starts <= last[before]))

    def _check(self, met: int, expected: int, matched: int, listed: str) -> None:
        """Either file may hold far more than the other, so the better of their two shares counts."""
        if not met or max(met / expected, matched / len(self.read)) < self.min_match:
            raise InputError(
                f"{self.source} matches {matched:,} of the genotypes' {len(self.read):,} variants. "
                f"It has {listed}; the genotypes have {_places(self.read)}. A different genome build is "
                "the usual cause: use the genotypes' build and names. If a small overlap is expected, "
                "lower --min-match."
            )

    def _check_ids(self, found: pd.DataFrame, names: Sequence[str]) -> None:
        shared = found[found["entry"].duplicated(keep=False)]
        places = self.read.iloc[shared["row"]].groupby(shared["entry"].to_numpy())
        apart = (places["chrom"].nunique() > 1) | (places["pos"].max() - places["pos"].min() > _SAME_LOCUS)
        if apart.any():
            entry = apart.index[apart][0]
            raise InputError(
                f"{self.source} lists {names[entry]}, but the genotypes give that ID to variants at "
                f"different places: {_places(places.get_group(entry))}. List it as chrom:pos:ref:alt."
            )


def _places(table: pd.DataFrame, count: int = 3) -> str:
    rows = table[_SITE].head(count).to_numpy()
    if not table["pos"].any():
        return f"{examples(table['id'])} and no positions"
    return ", ".join(
        ":".join(map(str, site)) + f" ({name})" * (name not in (".", "")) for *site, name in rows
    )
