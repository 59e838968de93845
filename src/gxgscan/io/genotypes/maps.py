"""Give the markers of a genotype table their chromosomes and positions, from a map file."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import new_sites
from gxgscan.io.genotypes.source import InMemory, Source
from gxgscan.io.regions import LAST_POSITION, parse_chromosome
from gxgscan.io.tables import MISSING_WORDS, examples, find_column, first_known, read_table
from gxgscan.io.variants import SITE_COLUMNS

_COLUMNS = {
    "chrom": (*SITE_COLUMNS["chrom"], "linkagegroup", "lg"),
    "bp": ("bp", "posbp", "positionbp", "pos(bp)", "position(bp)", "physicalposition"),
    "Mb": ("mb", "mbp", "posmb", "posmbp", "positionmb", "pos(mb)", "position(mb)"),
    "cM": ("cm", "poscm", "positioncm", "pos(cm)", "position(cm)", "centimorgans", "geneticposition"),
    "pos": ("pos", "position", "location"),
}
"""The names that a header may have for each column, as `name_key` spells them. `pos` states no unit."""
_LONGEST_CHROMOSOME_CM = 1000


def place_markers(sources: Sequence[Source], path: Path) -> None:
    """Put what the map file `path` says in the sites of the sources that are held in memory."""
    if other := next((each for each in sources if not isinstance(each, InMemory)), None):
        raise InputError(
            f"`map` gives positions to the markers of a table, and {other.paths[0]} has its own. "
            "Leave it out."
        )
    tables = [each for each in sources if isinstance(each, InMemory)]
    places = read_map(path, [name for each in tables for name in each.sites["id"]])
    units = " and ".join(unit for unit in ("bp", "cM") if unit in places)
    for source in tables:
        sites = source.sites
        listed = pd.Index(sites["id"]).isin(places.index)
        own = places.loc[sites["id"][listed]]
        named = new_sites(own["chrom"].tolist(), 0, sites["id"][listed].tolist(), ([""] * len(own),) * 2)
        for field in ("chrom", "pseudoautosomal"):
            sites[field][listed] = named[field]
        if "bp" in own:
            sites["pos"][listed] = own["bp"].fillna(0).round()
        if "cM" in own:
            source.centimorgans = {
                **source.centimorgans,
                **{str(name): cm for name, cm in own["cM"].dropna().items()},
            }
            source.numbers_only_autosomes |= "bp" not in own
        source.paths.append(path)
        note = f"--map ({path.name}): {listed.sum():,} of {len(sites):,} markers have positions, in {units}."
        source.notes = [*source.notes, note]


def read_map(path: Path, markers: Collection[str]) -> pd.DataFrame:
    """Return `chrom` and one or both of `bp` and `cM`, for those of the markers that the file lists."""
    table = read_table(path, known_names=frozenset().union(SITE_COLUMNS["variant"], *_COLUMNS.values()))
    matches = table.isin(set(markers)).sum()
    if not matches.any():
        raise InputError(
            f"{path}, given as `map`, lists none of the genotypes' markers ({examples(markers)}). "
            f"Its first row has {examples(table.iloc[0], 5)}. Name the markers alike."
        )
    id_column = str(matches.idxmax())
    names = _columns_by_role(table, id_column)
    if "chrom" not in names or len(names) < 2:
        raise InputError(
            f"{path}, given as `map`, has the columns {examples(table.columns, 8)}. It needs a marker, a "
            "chromosome and a position, headed like marker, chrom, and bp or cM."
        )
    chrom = table[names.pop("chrom")]
    chrom = chrom.mask(chrom.str.casefold().isin(MISSING_WORDS), "").map(parse_chromosome)
    places = pd.DataFrame(
        {role: find_column(table, name, str(path)).numbers() for role, name in names.items()}, table.index
    )
    places = _in_known_units(places, path).assign(chrom=chrom, marker=table[id_column])
    places = places[places["marker"].isin(markers)].drop_duplicates().set_index("marker")
    if places.index.has_duplicates:
        raise InputError(
            f"{path} gives several positions for {examples(places.index[places.index.duplicated()])}. "
            "Keep one."
        )
    return places


def _columns_by_role(table: pd.DataFrame, id_column: str) -> dict[str, str]:
    """Return the name of the column for each key of `_COLUMNS` that the table has.

    Without a header, the layout is PLINK's, or else a marker and then its chromosome and position.
    """
    others = [str(name) for name in table if name != id_column]
    if table.attrs["has_header"]:
        return {role: name for role, known in _COLUMNS.items() if (name := first_known(others, known))}
    if table.columns[0] != id_column:
        return dict(zip(["chrom", "cM", "bp"] if len(others) > 2 else ["chrom", "pos"], others, strict=False))
    # GEMMA has the position before the chromosome.
    return dict(
        zip(["chrom", "pos"], sorted(others[:2], key=lambda name: table[name].nunique()), strict=False)
    )


def _in_known_units(places: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return the positions as `bp`, `cM` or both.

    Positions without a unit are cM if they are small; but Mb in a file named pmap, as in R/qtl2.
    """
    places = places.where(places >= 0)
    if "pos" in places:
        unit = "bp" if places["pos"].max() > _LONGEST_CHROMOSOME_CM or "cM" in places else "cM"
        unit = "Mb" if "pmap" in path.name.lower() and (places["pos"] % 1).any() else unit
        places = places.rename(columns={"pos": "unused" if unit in places else unit})
    if "Mb" in places and "bp" not in places:
        places = places.assign(bp=places["Mb"] * 1e6)
    # PLINK's files have zeros in the column that is not known.
    places = places.filter([unit for unit in ("bp", "cM") if unit in places and places[unit].any()])
    if places.empty or np.any(places > LAST_POSITION):
        raise InputError(
            f"{path}, given as `map`, holds no usable positions. Give them in bases or cM, from 0."
        )
    return places
