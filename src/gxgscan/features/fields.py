"""Judge variants by their INFO and annotation fields: under `where`, and by LOFTEE's confidence."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gxgscan.data import Flags
from gxgscan.errors import InputError
from gxgscan.features.where import Compound, is_frequency, parse_where
from gxgscan.io.genes import GeneFiles, is_vcf, read_gene_files, refuse_rows_of_samples
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.info import listed_values
from gxgscan.io.genotypes.opening import open_annotations
from gxgscan.io.tables import examples

FAILS_WHERE = "does not pass --where"
LOFTEE, LOW_CONFIDENCE = "LoF", "LC"
OWN_INFO, SITES_INFO, TRANSCRIPT, MEMBERSHIP = "own INFO", "sites' INFO", "transcript", "membership"
"""Where a field is found: in the genotypes' INFO, in that of a VCF given as `genes`, in each transcript of
the annotation, or in what any gene file gives."""
_ANNOTATION_PREFIXES = ("CSQ", "ANN", "BCSQ", "EFF", "VEP")


class Field(NamedTuple):
    """A field's name, and where it is found, such as `OWN_INFO`."""

    name: str
    source: str


@dataclass(frozen=True)
class FieldChoice:
    """The expression of `where`, if any, and the fields that must be read."""

    expression: Compound | None
    fields: dict[str, Field]
    """By their names in the expression."""
    loftee: Field | None
    """LOFTEE's field, if low-confidence calls are to be told apart and the expression does not do so."""

    def names(self, source: str) -> list[str]:
        """Return the fields to read from one source."""
        needed = [*self.fields.values(), self.loftee]
        return list(dict.fromkeys(each.name for each in needed if each and each.source == source))

    @property
    def reads_annotation(self) -> bool:
        return any(field.source in (TRANSCRIPT, MEMBERSHIP) for field in self.fields.values())

    def read_gene_files(
        self, paths: Sequence[str], genotypes: Genotypes, score_column: str | None
    ) -> GeneFiles | None:
        """Read any gene files, with the fields that are needed of the annotated VCFs among them."""
        if not paths:
            return None
        try:
            return read_gene_files(
                paths,
                build=genotypes.build,
                score_column=score_column,
                info_fields=self.names(SITES_INFO),
                transcript_fields=self.names(TRANSCRIPT),
            )
        except InputError:
            for path in paths:
                refuse_rows_of_samples(path, genotypes.samples)
            raise

    def passing(self, members: pd.DataFrame, table: pd.DataFrame) -> tuple[Flags, list[str]]:
        """Flag the rows of `members` that pass, and give sentences on the variants that do.

        `members` has a row for each gene, variant and transcript, and `table` is that of the variants.
        """
        if self.expression is None:
            return np.ones(len(members), dtype=bool), []
        columns = {typed: self._column(field, members, table) for typed, field in self.fields.items()}
        passes, rows = self.expression.holds(columns), members["row"]
        notes = [f"--where keeps {rows[passes].nunique():,} of {rows.nunique():,} variants."]
        handled = {each.field for each in self.expression.comparisons() if each.tests_missing}
        for name in (name for name in columns if name not in handled):
            filled = columns[name].isin([text for text in columns[name].unique() if listed_values(text)])
            lacking = set(rows.unique()) - set(rows[filled].unique())
            if lacking and is_frequency(name):
                notes.append(f"{name} is missing for {len(lacking):,} of them, and counts as 0 there.")
            elif lost := lacking - set(rows[passes].unique()):
                notes.append(
                    f"{name} is missing for {len(lost):,} that do not pass; "
                    f"'or {name} == missing' keeps those."
                )
        if not passes.any():
            held = (
                f"{name} holds {examples(filter(None, texts.unique()), 5) or 'nothing'}"
                for name, texts in columns.items()
            )
            raise InputError(
                f"None of the {rows.nunique():,} variants passes `where`: {'; '.join(held)}. Loosen it."
            )
        return passes, [" ".join(notes)]

    def with_confident_impacts(
        self, members: pd.DataFrame, table: pd.DataFrame
    ) -> tuple[pd.DataFrame, list[str]]:
        """Lower from HIGH to MODERATE the impact on each transcript for which LOFTEE has low confidence."""
        if self.loftee is None:
            return members, []
        is_high, calls = members["impact"] == "HIGH", self._column(self.loftee, members, table)
        low = [text for text in calls.unique() if set(listed_values(text)) == {LOW_CONFIDENCE}]
        doubtful = is_high & calls.isin(low)
        lowered = set(members["row"][doubtful]) - set(members["row"][is_high & ~doubtful])
        note = (
            f"LOFTEE has low confidence in {len(lowered):,} rare variants of HIGH impact, so their impact is "
            "taken as MODERATE. A --where that names LoF overrides this."
        )
        return members.assign(impact=members["impact"].mask(doubtful, "MODERATE")), [note] * bool(lowered)

    def _column(self, field: Field, members: pd.DataFrame, table: pd.DataFrame) -> pd.Series[str]:
        if field.source == OWN_INFO:
            texts = table[field.name].iloc[members["row"]].set_axis(members.index)
        elif field.source == TRANSCRIPT:
            place = self.names(TRANSCRIPT).index(field.name)
            cells = {each: "".join(each.split("|")[place : place + 1]) for each in members["values"].unique()}
            texts = members["values"].map(cells)
        else:
            column = f"INFO/{field.name}" if field.source == SITES_INFO else field.name
            texts = members.reindex(columns=[column])[column]
        return texts.astype("str").fillna("")


def choose_fields(
    where: str | None, genotypes: Genotypes, gene_files: Sequence[str], *, with_loftee: bool = False
) -> FieldChoice:
    """Parse `where`, and find its fields in the headers of the genotypes and of any annotated VCFs."""
    if where is None and not with_loftee:
        return FieldChoice(None, {}, None)
    sites = [open_annotations(Path(path)) for path in gene_files if is_vcf(path)]
    transcripts = (
        [name for each in sites for name in each.transcript_fields] if sites else genotypes.transcript_fields
    )
    in_info = dict.fromkeys(genotypes.info_numbers, OWN_INFO)
    in_info |= {name: SITES_INFO for each in sites for name in each.info_numbers}
    known = [Field(*each) for each in in_info.items() if each[0].upper() not in _ANNOTATION_PREFIXES]
    known += [Field(name, TRANSCRIPT) for name in dict.fromkeys(transcripts) if name]
    expression = None if where is None else parse_where(where)
    typed = [name for each in expression.comparisons() for name in each.fields] if expression else []
    fields = {name: _find_field(name, known) for name in typed}
    is_named = any(field.name == LOFTEE for field in fields.values())
    loftee = next((each for each in reversed(known) if each.name == LOFTEE), None)
    return FieldChoice(expression, fields, loftee if with_loftee and not is_named else None)


def _find_field(typed: str, known: Collection[Field]) -> Field:
    """Return the field that a name in `where` stands for.

    A name may differ in letter case. INFO/AF and CSQ/AF tell apart two fields of one name.
    """
    prefix, _, name = typed.partition("/")
    if prefix.upper() in ("INFO", *_ANNOTATION_PREFIXES) and name:
        known = [each for each in known if (each.source == TRANSCRIPT) != (prefix.upper() == "INFO")]
    else:
        name = typed
    found = [each for each in known if each.name == name] or [
        each for each in known if each.name.casefold() == name.casefold()
    ]
    if len(found) > 1:
        choices = (f"{'CSQ' if each.source == TRANSCRIPT else 'INFO'}/{each.name}" for each in found)
        raise InputError(f"In `where`, {typed} fits several fields. Write {' or '.join(choices)}.")
    if found:
        return found[0]
    if name.casefold() in ("gene", "consequence", "impact"):
        return Field(name.casefold(), MEMBERSHIP)
    names = [each.name for each in known]
    close = get_close_matches(name, names, n=1)
    raise InputError(
        f"`where` names {typed[:40]!r}, which is no INFO or annotation field."
        + f" Did you mean {''.join(close)}?" * bool(close)
        + f" The inputs declare {examples(names, 12) or 'none'}."
    )
