"""A name of its own for every variant."""

from __future__ import annotations

from collections import Counter

from gxgscan.io.genotypes.calls import Sites, place_names


def unique_names(sites: Sites) -> list[str]:
    """The file's ID where no other variant has it, else `chrom:pos:ref:alt`; `#2` and so on part the rest.

    Dropped variants count too, so that a name depends on neither the trait nor QC.
    """
    names: list[str] = sites["id"].tolist()
    uses = Counter(names)
    unnamed = [
        row
        for row, (name, pos) in enumerate(zip(names, sites["pos"].tolist(), strict=True))
        if name in (".", "") or (uses[name] > 1 and pos > 0)
    ]
    for row, name in zip(unnamed, place_names(sites[unnamed]), strict=True):
        names[row] = name
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen: Counter[str] = Counter()
    for row, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}#{seen[name]}" in taken:
                seen[name] += 1
            names[row] = f"{name}#{seen[name]}"
    return names
