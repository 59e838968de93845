"""A methods paragraph, written from the settings that the run really had."""

from __future__ import annotations

from collections.abc import Iterator

from gxgscan.result import Record, Result
from gxgscan.result.study import (
    covariates_used,
    describe_samples,
    describe_search,
    describe_share,
    tests_interactions,
)
from gxgscan.result.words import capitalised, counted, listed

REFERENCES = {
    "Yee et al.": "Yee J, Kwon M-S, Park T, Park M (2013). A modified entropy-based approach for "
    "identifying gene-gene interactions in case-control study. PLoS ONE 8(7): e69321.",
    "Kwon et al.": "Kwon M, Leem S, Yoon J, Park T (2018). GxGrare: gene-gene interaction analysis method "
    "for rare variants from high-throughput sequencing data. BMC Systems Biology 12(Suppl 2): 19. "
    "doi:10.1186/s12918-018-0543-4",
}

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
        *_designs(result),
        *_structure(record),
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
    given = record.max_maf if isinstance(record.max_maf, list | tuple) else [record.max_maf]
    kinds = ["singletons"] * ("singleton" in given)
    if limits := [f"{limit:g}" for limit in given if limit != "singleton"]:
        kinds.insert(0, f"variants with a minor allele frequency below {listed(limits, 9, 'or')}")
    chosen = capitalised(", and ".join(kinds)) + "," * (len(kinds) > 1)
    yield f"{chosen} were collapsed {unit}, {levels} (Kwon et al., 2018)."
    masks = record.mask.split(",") if record.mask else []
    if len(given) > 1 or len(masks) > 1:
        yield "Each mask and limit gave a burden of its own, and no gene was paired with itself."
    if record.scheme == "functional":
        classes = listed(record.classes or ["HIGH", "MODERATE"], 20, "or")
        chosen = (
            f"in the mask{'s' * (len(masks) > 1)} {listed(masks, 20)}" if masks else f"annotated as {classes}"
        )
        yield f"Only variants {chosen} were counted."
    elif record.scheme == "conservation" and cuts:
        yield "Each variant was weighted by its conservation score."
    elif record.scheme == "conservation":
        yield f"Only variants with a conservation score of at least {record.threshold:g} were counted."
    elif record.scheme == "effect":
        yield "Each gene's variants were chosen on the trait, anew in every permutation and fold."


def _designs(result: Result) -> Iterator[str]:
    record = result.record
    if record.where:
        yield f"Only variants that met the condition {record.where} were used."
    if (result.features["kind"] == "pathway").any():
        yield (
            "A pathway's burden was the number of its genes in which a sample carried a variant, cut near "
            "its tertiles, and left out the gene that it was paired with."
        )
    if record.has_continuous_exposure:
        yield (
            f"Each feature's product with the unbinned {record.exposure} was tested, allowing for a spline "
            "of it and for its products with the covariates."
        )
    if "p_adj" in result.gene_pairs:
        yield (
            "Each pair of genes got one p-value from its best pair of SNPs, allowing for the effective "
            "number of such pairs, with a Bonferroni correction for the pairs of genes."
        )


def _structure(record: Record) -> Iterator[str]:
    """Say what the null model knew of the samples. No count of people is given, since it could be small."""
    if not (found := record.structure):
        return
    markers = counted(found["markers"], "independent common marker")
    if found["components"]:
        components = counted(found["components"], "principal component")
        yield f"We adjusted for ancestry with {components} of {markers}."
    elif not found["estimated"]:
        yield "Ancestry was not estimated from the genotypes."
    elif found.get("could_tell"):
        yield f"No difference in ancestry was found in {markers}."
    else:
        yield "The genotypes were too few to estimate ancestry or kinship."
    if found["all_related"] or found["related_pairs"]:
        among = (
            "the genomic relationship of all samples" if found["all_related"] else "the kinship of relatives"
        )
        yield f"A mixed model allowed for {among}, and interactions were tested by generalised least squares."
    if found.get("too_many_to_compare"):
        yield "The cohort was too large for relatives to be sought in the genotypes."
    if found["duplicates"]:
        yield "Duplicated samples were removed."
    terms = {
        "load": "each sample's load of rare variants and its square",
        "sex": "sex",
        "loco": "a whole-genome prediction of the trait",
    }
    if added := [text for name, text in terms.items() if found[name]]:
        yield f"The null model also held {listed(added)}."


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
    is_adjusted = any(
        record.structure.get(name) for name in ("components", "load", "sex", "loco", "all_related")
    )
    is_adjusted = is_adjusted or bool(covariates_used(result) or record.condition)
    how = record.family.adjusted_draws if is_adjusted else "shuffled at random"
    if record.structure.get("related_pairs") and not record.structure["all_related"]:
        how = "drawn so that relatives stay alike"
    orders = ", across all orders" if len(record.searched) > 1 else ""
    yield (
        f"Family-wise p-values compared each score with the highest score of the whole search in each of "
        f"{counted(record.n_permutations, 'null trait')} ({how}; seed {record.seed}){orders}."
    )
    if record.sampled_shares:
        shares = [describe_share(share, order) for order, share in record.sampled_shares.items() if share < 1]
        yield (
            f"Each null trait scanned a random sample ({listed(shares) or 'here all'}), in blocks that keep "
            "linkage disequilibrium, and the p-values come from a scaled chi-square tail that was fitted to "
            f"those maxima and extended to the whole search; those below {1 / record.n_permutations:.1g} are "
            "extrapolated."
        )
    if pointwise := record.pointwise:
        yield f"Pointwise p-values, not corrected for the search, used {counted(pointwise, 'draw')}."


def _adjustments(record: Record) -> Iterator[str]:
    allowed = ["effects that differ with a covariate", "the main effects of significant variants nearby"]
    allowed += ["a variance that differs by genotype"] * (not record.family.is_ratio)
    allowed += [f"curved effects of {listed(record.curved_covariates)}"] * bool(record.curved_covariates)
    yield f"Where they applied, the tests were adjusted for {listed(allowed)}."
    if record.scale:
        yield f"The {record.scale} scale was chosen to decide."


def _interactions(result: Result) -> Iterator[str]:
    record, test = result.record, result.record.family.interaction_test
    if tests_interactions(result):
        yield (
            f"Interaction was assessed by {test}, given all lower-order terms, of the product of the "
            "features' levels (one degree of freedom) and of all the highest-order terms. Where these two "
            "tests differ, the smaller p-value was corrected for that choice, and then for every combination "
            "searched, by a Bonferroni correction that gives more weight to those with a significant main "
            "effect."
        )
        if "p_plain" in result.table:
            yield from _adjustments(record)
        if record.adjusted_for:
            yield (
                "The interaction tests were also adjusted for the main effects of "
                f"{listed(record.adjusted_for, 10)}, as one score."
            )
        if not record.is_complete:
            yield "Too many combinations came near significance for all to be tested; the strongest were."
        yield (
            "A combination was called an interaction if that corrected p-value was at most "
            f"{record.alpha:g}, the test held without its smallest cells, and its features were not linked. "
            "One that passed only without those adjustments was called confounded, and one that held a main "
            "effect and passed on only some scales of the trait was called scale-dependent. Significant "
            "combinations were grouped into independent signals by conditioning on the strongest in turn."
        )
        yield (
            f"The interaction {record.effect_name} is {'the exponential of ' * record.family.is_ratio}the "
            "coefficient of that product. Its 95% interval is not corrected for the search."
        )
    elif "signal" not in result.table and record.n_permutations and result.table["p_interaction"].count():
        # These were the rules of format 1.
        yield (
            f"Interaction was assessed by {test} of the highest-order terms, given all lower-order terms, "
            "with a weighted Bonferroni correction for every combination searched. A combination was "
            "called an interaction if both corrected p-values were at most 0.05, the test held without its "
            "smallest cells, and its features were not linked."
        )
