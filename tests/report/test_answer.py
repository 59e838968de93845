"""The answer, in the terminal, on the first screen and for a paper, states what the data hold."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from gxgscan.plot.privacy import protect
from gxgscan.report.methods import methods_paragraph
from gxgscan.report.results import results_paragraph
from gxgscan.result.detectable import detectable_effect
from gxgscan.result.printing import mdr_table, summary_table
from gxgscan.result.rows import combinations_of, own_p, rows_of
from gxgscan.result.summary import summarize
from tests.report.studies import example, scan, times, two_populations
from tests.report.test_privacy import page_of
from tests.report.test_signals import with_run
from tests.result.saved import genes, snps


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def section(result, name, min_count=None):
    return text_of(
        re.search(rf'<section id="{name}">.*?</section>', page_of(result, min_count), re.DOTALL)[0]
    )


def printed(result):
    return " ".join(repr(result).split())


def test_carriers_cases_and_the_odds_ratio_are_those_of_the_data():
    cohort, result = genes(covariates=2), example("genes")
    data = cohort.features.to_frame(cohort.truth["causal"]).astype(int).set_axis(["a", "b"], axis=1)
    data = data.reset_index().assign(y=cohort.trait.values).join(cohort.trait.covariates)
    both = data.query("a == 1 and b == 1")["y"]
    n, cases = len(both), int(both.sum())
    fit = smf.logit("y ~ a * b + age + sex", data).fit(disp=False)
    (finding,) = summarize(result).interactions
    assert finding.size == pytest.approx(np.exp([fit.params["a:b"], *fit.conf_int().loc["a:b"]]), rel=0.1)
    value, lower, upper = (f"{each:#.3g}" for each in finding.size)
    for text in [printed(result), results_paragraph(protect(result))]:
        assert f"{n} samples carried both ({cases} cases, {n - cases} controls)" in text
        assert f"{value} (95% CI {lower} to {upper})" in text
    assert f"{n} {cases} {n - cases} {value} ({lower} to {upper})" in section(result, "answer")


def test_the_table_for_a_paper_and_signals_tsv_state_what_the_answer_does():
    result = example("genes")
    (finding,), row = summarize(result).interactions, result.signals.iloc[0]
    counts = [finding.carriers, finding.cases, finding.carriers - finding.cases]
    assert row[["carriers", "cases", "controls"]].tolist() == counts
    limits = rows_of(result.effects, finding.names)[["beta", "beta_lower", "beta_upper"]].iloc[0]
    assert row[["effect", "effect_lower", "effect_upper"]].tolist() == pytest.approx(np.exp(limits).tolist())
    expected = "interaction {:.0f} {:.0f} {:.0f} {:#.3g} ({:#.3g} to {:#.3g})".format(
        *counts, *np.exp(limits)
    )
    assert expected in section(result, "paper")
    differences = example("confounded").signals
    assert differences["effect"].equals(differences["beta"])
    assert differences[["cases", "controls"]].isna().all(axis=None)


def test_the_answer_explains_a_p_that_is_far_smaller_than_the_interval_suggests():
    random = np.random.default_rng(0)
    genotypes = pd.DataFrame(random.binomial(2, 0.4, (1500, 4)), columns=list("ABCD"))
    centred = genotypes - 0.8
    trait = random.normal(0.6 * centred["A"] * centred["B"])
    assert "interval suggests" in printed(scan(genotypes, trait + 3 * centred["C"], scale="raw"))
    assert "interval suggests" not in printed(example("genes"))


def test_the_page_says_when_too_few_cases_keep_the_inflation_from_1():
    result = example("nothing")
    assert "inflation factor" in section(result, "answer")
    assert "too few cases" not in section(result, "answer")
    few = with_run(result, counts={"cases": 10, "controls": result.record.samples - 10})
    assert "too few cases among their joint carriers" in section(few, "answer")


def test_a_time_to_an_event_is_told_in_events_and_hazard_ratios():
    genotypes, _, event = times()
    result, both = example("survival"), (genotypes["A"] > 0) & (genotypes["B"] > 0)
    assert f"900 samples ({event.sum()} events)" in printed(result)
    assert f"{both.sum()} samples carried a minor allele of both ({event[both].sum()} had" in printed(result)
    assert "interaction hazard ratio (95% CI)" in section(result, "answer")
    assert not re.search(r"\bcases|controls|odds ratio", section(result, "answer") + section(result, "hits"))


def test_a_continuous_exposure_has_an_effect_per_unit_and_the_genes_carriers():
    result = example("score")
    carriers = result.features.set_index("feature")["carriers"]["A"]
    assert f"{carriers} samples carried a minor allele of A." in printed(result)
    assert "per unit of prs" in printed(result)
    assert "unbinned prs" in methods_paragraph(result)


def test_a_confounded_signal_stands_apart_with_its_reason():
    result = example("confounded")
    assert result.signals["verdict"].tolist() == ["interaction", "confounded"]
    for text in [printed(result), section(result, "answer")]:
        real, _, doubted = text.partition("Not shown to be interactions")
        assert "1 interaction found: E \N{MULTIPLICATION SIGN} F" in real
        assert "A \N{MULTIPLICATION SIGN} B" not in real
        assert result.signals["reason"][1] in doubted
    assert "differs with home" in results_paragraph(protect(result))


def test_a_card_gives_each_check_and_each_subgroups_own_effect():
    genotypes, trait, covariates = two_populations()
    result, card = example("confounded"), section(example("confounded"), "hits")
    north = genotypes[["E", "F"]].assign(y=trait)[covariates["home"] == "north"]
    shown = re.search(rf"home: north {len(north):,} \d+ ([\d.]+) \(", card)
    assert float(shown[1]) == pytest.approx(
        smf.ols("y ~ C(E) + C(F) + E:F", north).fit().params["E:F"], abs=0.01
    )
    assert len(re.findall(r"\d (yes|no)\b", card)) == len(result.checks)
    assert re.search(r"Allowing effects to differ with home \S+ no", card)


def test_no_row_that_is_not_significant_is_printed_before_one_that_is():
    result = example("hub only")
    assert (result.table["p_study"] <= 0.05).sum() > 10
    assert "not-significant" not in set(summary_table(result)["verdict"])


def test_a_run_that_finds_nothing_says_what_it_could_have_found():
    result = example("nothing")
    sentence = f"80% power to find an interaction odds ratio of {np.exp(detectable_effect(result).best):.1f}"
    assert all(
        sentence in text for text in [printed(result), section(result, "answer"), section(result, "paper")]
    )
    assert "80% power" not in printed(example("genes"))


def test_the_runs_alpha_stands_wherever_a_level_is_written():
    result = example("anchor")
    for text in [printed(result), methods_paragraph(result)]:
        assert re.search(r"at (most )?0\.02\b", text)
        assert "0.05" not in text
    table = result.table.assign(p_study=0.03, signal=np.nan, verdict="not-significant")
    assert summarize(replace(result, table=table)).headline.startswith("No combination is significant")


def test_the_answer_says_how_the_draws_were_made_and_what_structure_was_found():
    result = example("genes")
    assert "99 complete null draws" in printed(result)
    sampled = with_run(result, null={"method": "sampled", "share": {"2": 1 / 800}, "doubt": "most are rare"})
    for text in [printed(sampled), section(sampled, "answer")]:
        assert "99 sampled null draws (1 pair in 800, with a fitted tail)" in text
        assert "because most are rare" in text
        assert "no p below" not in text
        assert result.record.structure["sentences"][0] in text
    assert "1 pair in 800" in methods_paragraph(sampled)
    adjusted = with_run(result, structure={"components": 3, "all_related": True})
    assert all(text in methods_paragraph(adjusted) for text in ["3 principal components", "mixed model"])


def test_mdrs_table_appears_only_when_the_search_was_mdrs():
    cohort = snps(pair=8)
    by_accuracy, by_information = (
        scan(cohort.features, cohort.trait, order="1-2", folds=5, score=score) for score in ("ba", "ig")
    )
    best = by_accuracy.run["best_models"]["mdr"]
    row = mdr_table(by_accuracy).set_index("order").loc[str(best["order"])]
    assert row["model"] == " \N{MULTIPLICATION SIGN} ".join(best["features"]) + " (best)"
    assert (row["testing accuracy"], row["consistency"]) == (f"{best['ba_test']:.3f}", f"{best['cvc']}/5")
    for result, is_mdr in [(by_accuracy, True), (by_information, False)]:
        assert ("MDR's best" in printed(result)) == ("MDR's best" in text_of(page_of(result))) == is_mdr


def test_a_feature_has_one_corrected_p_wherever_it_appears():
    result = example("odd names")
    singles = result.table.query("order == 1").set_index("feature_1")
    assert (singles["p_study"] > singles["p_adj"]).any()
    assert own_p(result)[singles.index].tolist() == singles["p_study"].tolist()
    hub = result.record.hubs[0]
    p = result.table["p_study"].mask(pd.Series(combinations_of(result.table)) == (hub,), 0.068)
    said = [
        text
        for text in summarize(replace(result, table=result.table.assign(p_study=p))).found
        if "hub" in text
    ]
    assert hub not in " ".join(said)


def test_effects_of_variants_that_the_trait_chose_are_marked_as_biased():
    result = example("genes")
    chosen = with_run(result, settings={"scheme": "effect", "bins": 2, "max_maf": 0.01})
    for tell in [
        printed,
        *(lambda each, name=name: section(each, name) for name in ("answer", "hits", "paper")),
    ]:
        assert "biased" in tell(chosen)
        assert "biased" not in tell(result)
