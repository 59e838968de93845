"""The answer and the cards say only what is true of exposures, pathways, crosses and several traits."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.plot.privacy import protect
from gxgscan.report import write_and_tell
from gxgscan.report.figures import plan_figures
from gxgscan.report.results import describe_inflation
from gxgscan.result.rows import rows_of
from gxgscan.result.traits import TraitResults
from tests.report.studies import example, scan
from tests.report.test_answer import printed, section
from tests.report.test_privacy import N, cohort, only, scan_genes
from tests.report.test_signals import with_few_carriers


def captions(result):
    return {plan.name: plan.how_to_read for plan in plan_figures(protect(result), [])}


@pytest.mark.parametrize("rare", ["A0", "H"])
def test_the_terminal_names_the_signals_that_the_report_lacks(rare, tmp_path, monkeypatch):
    monkeypatch.setattr("gxgscan.report.plan_figures", lambda *_: [])
    result, said = with_few_carriers(example("proxies"), rare), []
    write_and_tell(result, tmp_path, said.append, min_count=None)
    lacking = "leave out A0 \N{MULTIPLICATION SIGN} B0, which could reveal fewer than 5 people"
    assert [lacking in text for text in said] == [True] * (rare == "A0")
    assert "This leaves aside 1 " in section(result, "paper")
    assert "leaves aside" not in section(example("proxies"), "paper")


@pytest.mark.parametrize("categories", ["xy", "xyz"])
def test_an_exposure_has_an_effect_and_carriers_only_if_it_has_two_categories(categories, tmp_path):
    genotypes, noise = cohort("quantitative")
    site = pd.Series(np.resize(list(categories), N), genotypes.index, name="site")
    trait = noise + 3 * (genotypes["C"] * (site == "y")).to_numpy()
    result = scan_genes(tmp_path, genotypes, {name: [name] for name in "CDE"}, trait, order=2, exposure=site)
    card, has_two = section(result, "hits"), len(categories) == 2
    for text in (printed(result), section(result, "answer"), card):
        assert ("site has more than two categories" in text) != has_two
    assert "double carriers" not in card
    assert ("with site = y" in card) == has_two
    assert ("product test" in captions(result)["qq_interactions"]) == has_two
    assert "depends on site" in section(result, "answer")


def test_a_pathways_card_lists_its_genes_beside_an_anchor_too(tmp_path):
    genotypes, trait = cohort("binary")
    first = genotypes["B"] * (np.arange(N) % 2)
    carriers = genotypes[["A"]].assign(B1=first, B2=genotypes["B"] - first, LONE=only(genotypes, 0))
    (tmp_path / "sets.gmt").write_text("SET\tx\tB1\tB2\tLONE\n")
    genes = {name: [name] for name in carriers}
    result = scan_genes(
        tmp_path, carriers, genes, trait, order=2, anchor=["A"], pathways=tmp_path / "sets.gmt"
    )
    card = section(result, "hits")
    assert re.search(rf"SET B1 \D+ {first.sum():.0f} ", card)
    assert "LONE" not in card
    # With both genes' cases, the pathway's would give the lone carrier's status.
    assert protect(result).variant_counts.query("feature == 'SET'")["cases"].count() == 1


def test_a_cross_gets_no_warning_of_equilibrium_on_x_and_is_told_how_males_count(tmp_path):
    random = np.random.default_rng(0)
    sex, on_x, other = (
        random.integers(2, size=600),
        random.integers(2, size=600),
        random.binomial(2, 0.5, 600),
    )
    weight = random.normal(2 * on_x * other)
    rows = [
        f"m{i},{y:.2f},{s},{'AHB'[a]},{'AHB'[x * (1 + s)]}"
        for i, (y, s, a, x) in enumerate(zip(weight, sex, other, on_x, strict=True))
    ]
    path = tmp_path / "cross.csv"
    path.write_text("\n".join(["id,weight,sex,D1M1,DXM1", ",,,1,X", ",,,0,10", *rows]))
    genotypes = gx.read_genotypes(path)
    trait = gx.read_trait(genotypes, "weight")
    result = scan(gx.snp_features(genotypes, trait), trait)
    assert result.variants["p_hwe"].min() < 1e-6
    assert "Hardy-Weinberg" not in section(result, "hits")
    assert "a male has one allele on X" in section(result, "hits")


def test_several_traits_print_each_interaction_with_its_carriers_and_effect():
    genotypes, trait = cohort("binary")
    found = scan(genotypes, trait)
    text = printed(TraitResults({"t2d": found, "noise": scan(genotypes, trait[::-1])}))
    assert re.search(r"Signal 1: .*?corrected p = \S+", printed(found))[0] in text
    assert text.count("Signal") == text.count("t2d. Signal") == 1


def test_an_open_interval_is_explained():
    genotypes, trait = cohort("binary")
    assert "open on one side" not in printed(scan(genotypes, trait))
    assert "open on one side" in printed(scan(genotypes, np.maximum(trait, genotypes["A"] * genotypes["B"])))


def test_a_network_of_untested_rows_does_not_call_them_not_significant():
    result = scan(*cohort("binary"), n_permutations=0, follow_up=False)
    assert "none of them tested" in captions(result)["network"]


@pytest.mark.parametrize("power", [1, 3])
def test_an_inflation_above_its_range_is_remarked_on(power):
    result = example("genes")
    p = np.linspace(0.001, 0.999, len(result.calibration)) ** power
    shown = protect(replace(result, calibration=result.calibration.assign(p_product=p, joint_carriers=0)))
    assert ("above its range" in describe_inflation(shown)) == (power == 3)


def test_a_paper_gets_mdrs_best_model_with_its_corrected_p():
    genotypes, trait = cohort("binary")
    result = scan(genotypes, trait[::-1], score="ba", folds=5)
    p = rows_of(result.table, tuple(result.record.best_models["mdr"]["features"]))["p_study"].item()
    assert f"Its accuracy had a corrected p of {p:.2g}." in section(result, "paper")
