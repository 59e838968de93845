"""What the answer says about the samples' structure."""

from __future__ import annotations

from typing import Any

from gxgscan.result.words import counted
from gxgscan.structure.estimate import FEWEST_MARKERS, StructureEstimate
from gxgscan.structure.markers import FEWEST_SAMPLES
from gxgscan.structure.relatives import MOST_SAMPLES

_SOURCES = {"genotypes": "the genotypes", "pedigree": "the pedigree", "kinship": "the --kinship file"}
_DEGREES = [
    (0.125, "as close as cousins"),
    (0.25, "as close as half-siblings"),
    (0.5, "as close as siblings"),
]


def describe(
    record: dict[str, Any], found: StructureEstimate, n_samples: int, *, lacks_sex: bool
) -> list[str]:
    """Return the sentences for `Structure.record`: what was adjusted for, or that the data could not tell."""
    said = []
    if not record["estimated"]:
        what = "Ancestry was" if record["relatives_from"] else "Ancestry and kinship were"
        said.append(f"{what} not estimated (--no-structure).")
    elif found.components is None:
        what = "ancestry" if record["relatives_from"] else "ancestry or kinship"
        markers = counted(found.n_markers, "independent common marker")
        if n_samples < FEWEST_SAMPLES:
            said.append(f"There are too few samples to tell {what}.")
        else:
            where = " in few regions" * (found.n_markers >= FEWEST_MARKERS)
            said.append(f"The genotypes cannot tell {what} ({markers}{where}); give more with --structure.")
    elif record["components"]:
        said.append(
            f"Adjusted for ancestry: {counted(record['components'], 'principal component')} of "
            f"{found.n_markers:,} markers."
        )
    elif found.components:
        said.append("The markers' weak principal components only follow the trait, so none was adjusted for.")
    elif not record["all_related"]:
        said.append(f"No difference in ancestry was found in {found.n_markers:,} markers.")
    said += _about_relatives(record, found)
    if record["too_many_to_compare"]:
        said.append(
            f"Relatives were not sought in the genotypes, as there are more than {MOST_SAMPLES:,} samples. "
            "Unknown relatives can cause false hits, so give a table of them with --kinship."
        )
    if record["duplicates"]:
        said.append(f"Dropped {counted(record['duplicates'], 'duplicated sample')}; see excluded.tsv.")
    if record["load"]:
        said.append("Adjusted for each person's load of rare variants, and its square.")
    if record["sex"]:
        said.append("Adjusted for sex, since some features lie on X or Y.")
    if lacks_sex:
        said.append("Some features lie on X or Y, but sex is not known; give it with --update-sex.")
    if record["loco"]:
        said.append("Adjusted for the --loco prediction, without its own chromosome for a single feature.")
    return said


def _about_relatives(record: dict[str, Any], found: StructureEstimate) -> list[str]:
    sources = " and ".join(_SOURCES[name] for name in record["relatives_from"])
    visible = found.comparison.least_visible if found.comparison else 0
    degree = next((words for relationship, words in _DEGREES if visible <= relationship), None)
    if record["all_related"]:
        return ["Many samples are related, so a mixed model allows for the kinship of every two."]
    if record["related_pairs"]:
        twins = f", {record['identical_pairs']:,} of them identical," * bool(record["identical_pairs"])
        said = [f"Allowed for {counted(record['related_pairs'], 'pair')} of relatives{twins} from {sources}."]
        if not degree and "pedigree" not in record["relatives_from"]:
            said.append("With so few markers, others may have been missed; give --structure or --kinship.")
        return said
    if record["relatives_from"] == ["kinship"]:
        return ["The --kinship file has no pair of relatives among these samples."]
    if found.components is None or record["too_many_to_compare"]:
        return []
    if found.comparison and degree:
        return [f"No relatives {degree} were found."]
    return ["The markers are too few to rule out relatives; give --structure or --kinship."]
