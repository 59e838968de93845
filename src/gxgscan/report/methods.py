"""A methods paragraph, written from the settings that the run really had."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gxgscan.result import Result
from gxgscan.result.summary import covariates_used, describe_samples, describe_search, searched_counts
from gxgscan.result.words import counted, listed

REFERENCES = [
    "Yee J, Kwon M-S, Park T, Park M (2013). A modified entropy-based approach for identifying gene-gene "
    "interactions in case-control study. PLoS ONE 8(7): e69321.",
    "Kwon M, Leem S, Yoon J, Park T (2018). GxGrare: gene-gene interaction analysis method for rare variants "
    "from high-throughput sequencing data. BMC Systems Biology 12(Suppl 2): 19. "
    "doi:10.1186/s12918-018-0543-4",
]

_VARIANT_FILTERS = {
    "geno": (1, "more than {percent} of calls were missing"),
    "maf": (0, "the minor allele frequency was below {value}"),
    "mac": (0, "there were fewer than {value} minor alleles"),
    "hwe": (0, "the exact Hardy-Weinberg test{among} gave p < {value}"),
    "test_missing": (0, "missingness was related to the trait at p < {value}"),
}


def methods_paragraph(result: Result) -> str:
    settings, trait = result.run["settings"], result.run["trait"]
    version = result.run["versions"].get("gxgscan", "")
    kind = "binary" if trait["binary"] else "quantitative"
    opening = (
        f"We analysed the {kind} trait {trait['name']} in {describe_samples(result)} with gxgscan {version}."
    )
    sentences = [
        opening,
        *_quality_control(settings.get("qc"), trait["binary"]),
        *_collapsing(settings),
        *_search(result),
        *_significance(result),
    ]
    return " ".join(sentences)


def _quality_control(qc: dict[str, Any] | None, binary: bool) -> Iterator[str]:
    if not qc:
        return
    if qc["mind"] < 1:
        yield f"Samples with more than {100 * qc['mind']:g}% of calls missing were removed."
    among = " in controls" if binary else ""
    rules = ["they were constant"] if qc["keep_filtered"] else ["they were constant or marked as failed"]
    for name, (off, rule) in _VARIANT_FILTERS.items():
        if qc[name] != off:
            rules.append(
                "if " + rule.format(value=f"{qc[name]:g}", percent=f"{100 * qc[name]:g}%", among=among)
            )
    yield f"Variants were removed if {listed(rules, 6, 'or')}."


def _collapsing(settings: dict[str, Any]) -> Iterator[str]:
    if "scheme" not in settings:
        return
    unit = "per part of each gene" if settings.get("within_gene") else "per gene"
    if cuts := settings.get("cut_points"):
        levels = f"cut at {listed([f'{cut:g}' for cut in cuts])}"
    else:
        levels = (
            "as carrier or non-carrier" if settings["bins"] == 2 else "as 0, 1, or 2 or more minor alleles"
        )
    rare = f"Variants with a minor allele frequency below {settings['max_maf']:g}"
    yield f"{rare} were collapsed {unit}, {levels} (Kwon et al., 2018)."
    if settings["scheme"] == "functional":
        classes = listed(settings.get("classes") or ["HIGH", "MODERATE"], 20, "or")
        chosen = f"in the mask {settings['mask']}" if settings.get("mask") else f"annotated as {classes}"
        yield f"Only variants {chosen} were counted."
    elif settings["scheme"] == "conservation" and cuts:
        yield "Each variant was weighted by its conservation score."
    elif settings["scheme"] == "conservation":
        yield f"Only variants with a conservation score of at least {settings['threshold']:g} were counted."
    elif settings["scheme"] == "effect":
        yield "Each gene's variants were chosen on the trait, anew in every permutation and fold."


def _search(result: Result) -> Iterator[str]:
    settings, binary = result.run["settings"], result.run["trait"]["binary"]
    if settings["score"] == "ba":
        score = "the balanced accuracy of generalized multifactor dimensionality reduction"
    elif binary:
        score = "information gain (Yee et al., 2013)"
    else:
        score = "the between-cell sum of squares of the rank inverse-normal transformed trait"
    yield f"We scored {describe_search(result)} by {score}."
    if covariates := covariates_used(result):
        model = "logistic" if binary else "linear"
        yield f"Scores were adjusted for {listed(covariates, 50)} through a {model} model without genotypes."
    if settings.get("screen"):
        yield "The strongest SNPs were chosen anew in every permutation and fold."
    if settings["folds"]:
        yield f"Balanced accuracy and consistency came from {settings['folds']}-fold cross-validation."


def _significance(result: Result) -> Iterator[str]:
    settings = result.run["settings"]
    if not settings["n_permutations"]:
        yield "No permutations were run, so the scores were not tested for significance."
        return
    how = "shuffled at random"
    if covariates_used(result):
        binary = result.run["trait"]["binary"]
        how = "drawn from that model, with the number of cases fixed" if binary else "shuffled within strata"
    orders = ", across all orders" if len(searched_counts(result)) > 1 else ""
    yield (
        f"Family-wise p-values compared each score with the highest score of the whole search in each of "
        f"{counted(settings['n_permutations'], 'null trait')} ({how}; seed {settings['seed']}){orders}."
    )
    if pointwise := settings["pointwise"]:
        yield f"Pointwise p-values, not corrected for the search, used {counted(pointwise, 'draw')}."
    if result.table["p_interaction"].notna().any():
        test = (
            "a Firth-penalised likelihood-ratio test"
            if result.run["trait"]["binary"]
            else "a linear-model test"
        )
        yield (
            f"Interaction was assessed by {test} of the highest-order terms, given all lower-order terms, "
            "with a weighted Bonferroni correction for every combination searched. A combination was "
            "called an interaction if both corrected p-values were at most 0.05, the test held without its "
            "smallest cells, and its features were not linked."
        )
