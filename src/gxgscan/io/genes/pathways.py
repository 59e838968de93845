"""Read gene sets in the GMT format, as MSigDB, Reactome and Enrichr give them."""

from __future__ import annotations

from collections.abc import Callable

from gxgscan.errors import InputError
from gxgscan.io.genes.formats import names_in
from gxgscan.io.regions import data_rows
from gxgscan.io.text import split_rows
from gxgscan.settings import FilePath


def read_pathways(path: FilePath) -> dict[str, list[str]]:
    """Return each set's description and then its genes, by the set's name.

    A line holds a name, a description and the genes. In a file of two columns, a name may be repeated with
    one gene on each line.
    """
    rows = [row for row in data_rows(split_rows(path, ragged=True)) if len(row.cells) > 1]
    if not rows:
        raise InputError(
            f"{path} holds no gene set. A line of a GMT file has a set's name, a description and its genes, "
            "with tabs between them."
        )
    in_two_columns = all(len(row.cells) == 2 for row in rows)
    pathways: dict[str, list[str]] = {}
    for line, (name, description, *genes) in rows:
        if not name or (name in pathways and not in_two_columns):
            problem = f"repeats the name {name}" if name else "has no name"
            raise InputError(f"{path}, line {line} {problem}. Give each gene set one line and its own name.")
        pathways.setdefault(name, []).extend(
            ["", *names_in([description])] if in_two_columns else [description, *names_in(genes)]
        )
    return pathways


def listed_genes(pathways: dict[str, list[str]], is_gene: Callable[[str], object]) -> dict[str, list[str]]:
    """Drop the descriptions, unless the file has none: then that column holds as many genes as the next."""
    in_second, in_third = (
        sum(bool(is_gene("".join(cells[at : at + 1]))) for cells in pathways.values()) for at in (0, 1)
    )
    first = 0 if 2 * in_second > in_third else 1
    return {name: [cell for cell in cells[first:] if cell] for name, cells in pathways.items()}
