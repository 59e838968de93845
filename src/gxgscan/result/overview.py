"""The overview with which a run opens: what was read, what was dropped, and why."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gxgscan.data import Features, Trait
from gxgscan.result.words import counted, listed

_ODD_CALLS = {
    "half_calls": "half-call",
    "polyploid_calls": "polyploid call",
    "male_heterozygous_calls": "heterozygous male chrX call",
}

Overview = list[tuple[str, str]]
"""Lines of a heading and its text. An empty heading continues the one before."""


def overview_of_features(features: Features, trait: Trait) -> Overview:
    """Return the overview of the samples, the trait, the variants and any genes, and then every note."""
    counts, described = features.counts, describe_trait(trait.for_samples(features.samples))
    lines = _samples(counts, described) + _variants("Variants", counts)
    if "genes" in counts:
        lines += _genes(counts)
    if pathways := int((features.table["kind"] == "pathway").sum()):
        lines.append(("Pathways", f"{pathways:,} formed"))
    if "joined" in counts:
        lines += _variants("SNPs", counts["joined"])
    if absent := counts.get("targets_absent"):
        lines.append(
            ("Targets", f"{counted(absent, 'listed name')} not among the features; see excluded.tsv")
        )
    return lines + _notes(notes_of(features, trait))


def structure_lines(trait: Trait) -> Overview:
    """Return what was found of the samples' ancestry and kinship."""
    sentences = trait.structure.record["sentences"] if trait.structure else []
    return [("" if place else "Structure", sentence) for place, sentence in enumerate(sentences)]


def notes_of(features: Features, trait: Trait) -> list[str]:
    """Return each sentence that reading the trait and making the features left for the user."""
    return list(dict.fromkeys([*trait.notes, *features.counts.get("notes", [])]))


def overview_of_samples(counts: dict[str, Any], trait: dict[str, Any]) -> Overview:
    """Return the same for a command that forms no features. `trait` is from `describe_trait`."""
    calls = [("" if place else "Calls", text) for place, text in enumerate(_lost_calls(counts))]
    return _samples(counts, trait) + calls + _notes([*trait["notes"], *counts.get("notes", [])])


def _samples(counts: dict[str, Any], trait: dict[str, Any]) -> Overview:
    matched = f"{counts['samples_matched']:,} of the {counts['genotype_samples']:,} genotyped have the trait"
    lines = [("Samples", f"{trait['samples']:,} analysed; {matched}"), *_dropped(counts["samples_dropped"])]
    values = "quantitative"
    if (cases := trait["cases"]) is not None:
        values = (
            f"{counted(cases, 'case')} (value {trait['case_label']}), "
            f"{counted(trait['samples'] - cases, 'control')} (value {trait['control_label']})"
        )
    elif (events := trait.get("events")) is not None:
        values = f"time to an event; {counted(events, 'event')} ({trait['event']} = {trait['case_label']})"
    lines.append(("Trait", f"{trait['name']}: {values}"))
    if trait["covariates"]:
        lines.append(("Covariates", listed(trait["covariates"], 20)))
    return lines


def describe_trait(trait: Trait) -> dict[str, Any]:
    """Return the trait's name, counts, labels, covariates and notes, as JSON values."""
    return {
        "name": trait.name,
        "samples": len(trait.samples),
        "cases": trait.n_cases,
        "events": trait.n_events,
        "event": trait.event,
        "case_label": trait.case_label,
        "control_label": trait.control_label,
        "covariates": [_covariate(trait, name) for name in trait.own_covariates],
        "notes": list(trait.notes),
    }


def as_text(overview: Overview) -> str:
    return "\n".join(f"{heading:<12}{text}".rstrip() for heading, text in overview)


def _covariate(trait: Trait, name: Any) -> str:
    """Name a covariate, and say so if it was read as categories, in case numbers were meant."""
    column = trait.covariates[name]
    return str(name) if column.dtype.kind in "fiub" else f"{name} ({column.nunique():,} categories)"


def _dropped(reasons: dict[str, int], verb: str = "dropped") -> Overview:
    return [("", f"{count:,} {verb}: {reason}") for reason, count in reasons.items()]


def _variants(heading: str, counts: dict[str, Any]) -> Overview:
    lines = [(heading, f"{counts['variants_kept']:,} kept, of {counts['variants_read']:,} read")]
    lines += _dropped(counts["variants_dropped"])
    lines += [("", text) for text in _lost_calls(counts)]
    if males := counts.get("males_inferred"):
        lines.append(("", f"{counted(males, 'sample')} taken as male, from chrX"))
    if unknown := counts.get("sex_unknown"):
        lines.append(("", f"{counted(unknown, 'sample')} of unknown sex diploid on chrX; see --update-sex"))
    return lines


def _lost_calls(counts: dict[str, Any]) -> list[str]:
    texts = []
    if missing := counts.get("missing_calls"):
        texts.append(f"{counted(missing, 'call')} missing in the kept variants")
    if odd := [counted(counts[key], noun) for key, noun in _ODD_CALLS.items() if counts.get(key)]:
        texts.append(f"{listed(odd)} taken as missing")
    return texts


def _notes(notes: Iterable[str]) -> Overview:
    return [("Note", note) for note in dict.fromkeys(notes)]


def _genes(counts: dict[str, Any]) -> Overview:
    lines = [("Genes", f"{counts['genes']:,} formed, from {counted(counts['variants_in_genes'], 'variant')}")]
    if "gene_file_variants" in counts:
        found = f"{counts['gene_file_variants_found']:,} of the gene file's {counts['gene_file_variants']:,}"
        lines.append(("", f"{found} variants are in the genotypes"))
    lines += _dropped(counts["variants_not_collapsed"], "variants unused")
    return lines + _dropped(counts["genes_dropped"] | counts["features_dropped"])
