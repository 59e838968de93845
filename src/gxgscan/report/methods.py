"""A methods paragraph, written from the settings that the run really had."""

from __future__ import annotations

from collections.abc import Iterator

from gxgscan.result import Record, Result
from gxgscan.result.summary import covariates_used, describe_samples, describe_search, tests_interactions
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
    """Return a paragraph that describes the run, for the methods section of a paper."""
    record = result.record
    sentences = [
        f"We analysed the {record.family.name} trait {record.trait} in {describe_samples(result)} "
        f"with gxgscan {record.versions['gxgscan']}.",
        *_quality_control(record),
        *_collapsing(record),
        *_search(result),
        *_significance(result),
        *_interactions(result),
    ]
    return " ".join(sentences)


def _quality_control(record: Record) -> Iterator[str]:
    qc, among = record.qc, record.family.hwe_samples
    if not qc:
        return
    if qc["mind"] < 1:
        yield f"Samples with more than {100 * qc['mind']:g}% of calls missing were removed."
    rules = ["they were constant"] if qc["keep_filtered"] else ["they were constant or marked as failed"]
    for name, (off, rule) in _VARIANT_FILTERS.items():
        if qc[name] != off:
            rules.append(
                "if " + rule.format(value=f"{qc[name]:g}", percent=f"{100 * qc[name]:g}%", among=among)
            )
    yield f"Variants were removed if {listed(rules, 6, 'or')}."


def _collapsing(record: Record) -> Iterator[str]:
    if record.scheme is None:
        return
    unit = "per part of each gene" if record.within_gene else "per gene"
    if cuts := record.cut_points:
        levels = f"cut at {listed([f'{cut:g}' for cut in cuts])}"
    else:
        levels = "as carrier or non-carrier" if record.bins == 2 else "as 0, 1, or 2 or more minor alleles"
    rare = f"Variants with a minor allele frequency below {record.max_maf:g}"
    yield f"{rare} were collapsed {unit}, {levels} (Kwon et al., 2018)."
    if record.scheme == "functional":
        classes = listed(record.classes or ["HIGH", "MODERATE"], 20, "or")
        chosen = f"in the mask {record.mask}" if record.mask else f"annotated as {classes}"
        yield f"Only variants {chosen} were counted."
    elif record.scheme == "conservation" and cuts:
        yield "Each variant was weighted by its conservation score."
    elif record.scheme == "conservation":
        yield f"Only variants with a conservation score of at least {record.threshold:g} were counted."
    elif record.scheme == "effect":
        yield "Each gene's variants were chosen on the trait, anew in every permutation and fold."


def _search(result: Result) -> Iterator[str]:
    record = result.record
    score = record.family.information_score
    if record.score == "ba":
        score = "the balanced accuracy of generalized multifactor dimensionality reduction"
    yield f"We scored {describe_search(result)} by {score}."
    covariates, model = covariates_used(result), record.family.null_model
    if record.condition:
        others = f", with {listed(covariates, 50)}," if covariates else ""
        yield (
            f"All scores and tests were conditioned on {listed(record.condition, 50)}, whose levels{others} "
            f"were covariates in a {model} null model."
        )
    elif covariates:
        yield f"Scores were adjusted for {listed(covariates, 50)} through a {model} model without genotypes."
    if record.screen:
        yield "The strongest SNPs were chosen anew in every permutation and fold."
    if record.folds:
        yield f"Balanced accuracy and consistency came from {record.folds}-fold cross-validation."


def _significance(result: Result) -> Iterator[str]:
    record = result.record
    if not record.n_permutations:
        yield "No permutations were run, so the scores were not tested for significance."
        return
    how = (
        record.family.adjusted_draws if covariates_used(result) or record.condition else "shuffled at random"
    )
    orders = ", across all orders" if len(record.searched) > 1 else ""
    yield (
        f"Family-wise p-values compared each score with the highest score of the whole search in each of "
        f"{counted(record.n_permutations, 'null trait')} ({how}; seed {record.seed}){orders}."
    )
    if pointwise := record.pointwise:
        yield f"Pointwise p-values, not corrected for the search, used {counted(pointwise, 'draw')}."


def _interactions(result: Result) -> Iterator[str]:
    record, test = result.record, result.record.family.interaction_test
    if tests_interactions(result):
        yield (
            f"Interaction was assessed by {test}, given all lower-order terms, of the product of the "
            "features' levels (one degree of freedom) and of all the highest-order terms. Where these two "
            "tests differ, the smaller p-value was doubled. It was then corrected for every combination "
            "searched, by a Bonferroni correction that gives more weight to those with a significant main "
            "effect."
        )
        if record.adjusted_for:
            yield (
                "The interaction tests were also adjusted for the main effects of "
                f"{listed(record.adjusted_for, 10)}, as one score."
            )
        if not record.is_complete:
            yield "Too many combinations came near significance for all to be tested; the strongest were."
        yield (
            "A combination was called an interaction if that corrected p-value was at most 0.05, the test "
            "held without its smallest cells, and its features were not linked. Significant combinations "
            "were grouped into independent signals by conditioning on the strongest in turn."
        )
    elif "signal" not in result.table and record.n_permutations and result.table["p_interaction"].count():
        # These were the rules of format 1.
        yield (
            f"Interaction was assessed by {test} of the highest-order terms, given all lower-order terms, "
            "with a weighted Bonferroni correction for every combination searched. A combination was "
            "called an interaction if both corrected p-values were at most 0.05, the test held without its "
            "smallest cells, and its features were not linked."
        )
