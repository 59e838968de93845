"""Read PLINK's lists of variants: .bim, .pvar and .map."""

from __future__ import annotations

from pathlib import Path

from gxgscan.io.genotypes.records import Records
from gxgscan.io.sample_tables import check_width
from gxgscan.io.text import damaged, filled_lines


def read_variant_file(path: Path) -> tuple[list[str], Records]:
    """Return the comment lines and the records of a .bim, .pvar or .map file. A .map has no alleles."""
    header: list[str] = []
    names: list[str] = []
    columns: dict[str, list[str]] = {
        name: [] for name in ("CHROM", "POS", "ID", "REF", "ALT", "FILTER", "INFO")
    }
    shared: dict[str, str] = {}
    for number, line in filled_lines(path):
        if line.startswith("#") and (names or not line.startswith("#CHROM")):
            header.append(line)
            continue
        cells = line.split("\t") if "INFO" in names and "\t" in line else line.split()
        if not names:
            names = _variant_columns(path, cells)
            wanted = [
                (names.index(name), columns[name], name == "CHROM") for name in columns if name in names
            ]
            if has_header := line.startswith("#"):
                continue
        # Like PLINK 2, pass over fields that the header does not name. A space in an ID would look the same.
        if len(cells) != len(names) and not (has_header and _has_extra_fields(line, cells, names)):
            check_width(path, number, cells, len(names))
        for place, column, repeats in wanted:
            column.append(shared.setdefault(cells[place], cells[place]) if repeats else cells[place])
    chrom, pos, *others = columns.values()
    if not chrom:
        raise damaged(path, "it lists no variants")
    return header, Records(chrom, _positions(path, pos), *(column or ["."] * len(chrom) for column in others))


def _has_extra_fields(line: str, cells: list[str], names: list[str]) -> bool:
    named = line.split("\t")[: len(names)]
    return len(cells) > len(names) and (len(named) < len(names) or named == cells[: len(names)])


def _variant_columns(path: Path, first: list[str]) -> list[str]:
    if first[0].startswith("#"):
        names = [first[0][1:], *first[1:]]
        if not {"CHROM", "POS", "ID", "REF", "ALT"} <= set(names):
            raise damaged(path, "its header lacks one of #CHROM, POS, ID, REF and ALT")
        return names
    alleles = [] if ".map" in path.suffixes[-2:] else ["ALT", "REF"]
    centimorgans = [] if len(first) == 3 + len(alleles) else ["CM"]
    names = ["CHROM", "ID", *centimorgans, "POS", *alleles]
    return names + ["unused"] * (len(first) - len(names))


def _positions(path: Path, cells: list[str]) -> list[int]:
    positions: list[int] = []
    for cell in cells:
        try:
            # R writes round positions as 1e+05.
            position = float(cell)
        except ValueError:
            position = 0.5
        if not position.is_integer() or abs(position) > 2**53:
            raise damaged(path, f"variant {len(positions) + 1} has the position {cell[:20]!r}")
        positions.append(int(position))
    return positions
