"""A signal's variants, checks and subgroups, and the newer tables, reveal no small group's trait."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.plot.privacy import protect
from gxgscan.plot.quantiles import tested_p as p_values_of
from gxgscan.result.rows import combinations_of, rows_of
from tests.report.studies import example, scan as scan_times, times
from tests.report.test_answer import section
from tests.report.test_privacy import N, by_subtraction, cohort, only, page_of, scan, scan_genes, sums_on_page
from tests.report.test_signals import with_run


def split_gene(kind):
    """Gene A is made of several variants, and person 0 can be set apart by their counts."""
    genotypes, trait = cohort("binary")
    first = genotypes["A"] * (np.arange(N) % 2)
    lone, rest = only(genotypes, 0), genotypes["A"] - first
    variants = {
        "private": {"v1": first, "v2": rest, "v3": lone},
        "linked": {"v1": first, "v2": first + lone, "v3": rest},
        "in both": {"v1": first + lone, "v2": rest + lone},
        "apart": {"v1": first, "v2": rest},
    }[kind]
    genes = {name: [name] for name in "BCD"} | {"A": list(variants)}
    return genotypes[list("BCD")].assign(**variants), genes, trait


@pytest.mark.parametrize("kind", ["private", "linked", "in both"])
def test_no_subtraction_of_variants_and_cells_isolates_one_person(kind, tmp_path):
    carriers, genes, trait = split_gene(kind)
    result = scan_genes(tmp_path, carriers, genes, trait, order=2)
    people = carriers.assign(A=carriers[genes["A"]].max(axis=1))
    cells = list(sums_on_page(page_of(result)))

    def recovered(counts):
        counts = counts[counts["carriers"] >= 5].dropna(subset="cases")
        sums = [({variant: [1]}, cases) for variant, cases in counts[["variant", "cases"]].to_numpy()]
        return by_subtraction([*cells, *sums], people, trait)

    assert recovered(result.variant_counts) == pytest.approx(trait[0])
    assert recovered(protect(result).variant_counts) is None


def test_a_card_counts_each_variants_cases_controls_and_double_carriers(tmp_path):
    carriers, genes, trait = split_gene("apart")
    result = scan_genes(tmp_path, carriers, genes, trait, order=2)
    for variant in ("v1", "v2"):
        has = carriers[variant] > 0
        counts = (
            f"{has.sum()} {trait[has].sum():.0f} {(1 - trait[has]).sum():.0f} {carriers['B'][has].sum():.0f}"
        )
        assert re.search(rf"A {variant} \S+ A/G \S+ {counts} ", section(result, "hits"))
    assert "double carriers" not in section(result, "hits", 5)


def test_a_check_names_no_variant_of_a_few_joint_carriers_and_no_hidden_feature(tmp_path):
    carriers, genes, trait = split_gene("private")
    carriers["LONE"], genes["LONE"] = only(carriers, 1), ["LONE"]
    result = scan_genes(tmp_path, carriers, genes, trait, order=2)

    def shown(check, detail):
        checks = pd.DataFrame({"signal": [1], "check": check, "detail": detail, "p": 3.21e-9, "passed": True})
        signals = result.signals.assign(reason=f"They tag {detail}.", verdict="confounded")
        table = result.table.replace({"verdict": {"interaction": "confounded"}})
        return page_of(replace(result, checks=checks, signals=signals, table=table))

    assert "variant, v1</td><td>\N{LESS-THAN OR EQUAL TO} 1.0e-8" in shown("without variant", "v1")
    assert "variant, v3" not in shown("without variant", "v3")
    assert "They tag C." in shown("lead variant", "C")
    assert "LONE" not in shown("lead variant", "C, LONE")


@pytest.mark.parametrize(("n_sites", "n_shown"), [(3, 1), (4, 2)])
def test_a_subgroup_with_one_joint_carrier_is_withheld_with_another_that_covers_it(n_sites, n_shown):
    genotypes, trait = cohort("quantitative")
    genotypes.loc["S0", ["A", "B"]] = 1
    both = (genotypes["A"] * genotypes["B"] > 0).to_numpy()
    site = np.where(both, np.cumsum(both) % (n_sites - 1) + 1, np.arange(N) % n_sites)
    site[0] = 0
    result = scan(
        genotypes,
        trait,
        order=2,
        covariates=pd.DataFrame({"site": np.array(list("wxyz"))[site]}, genotypes.index),
    )
    exact, shown = result.subgroups.set_index("group"), protect(result).subgroups.set_index("group")
    assert exact.loc["w", "joint_carriers"] == 1
    assert exact.loc["w", "beta"] == pytest.approx(trait[0], abs=1)
    assert np.isnan(shown.loc["w", "beta"])
    assert shown["beta"].count() == n_shown


def test_of_two_covariates_that_differ_by_one_person_only_the_first_has_exact_effects():
    genotypes, trait = cohort("quantitative")
    genotypes.loc["S0", ["A", "B"]] = 1
    sex = np.arange(N) % 2
    covariates = pd.DataFrame({"sex": sex, "stated": sex + only(genotypes, 0)}, genotypes.index)
    result = scan(genotypes, trait, order=2, covariates=covariates[["sex"]])
    other = result.subgroups.assign(
        covariate="stated", n=result.subgroups["n"] + [-1, 1], beta=[1.987, 2.123]
    )
    shown = protect(
        replace(result, subgroups=pd.concat([result.subgroups, other], ignore_index=True))
    ).subgroups
    assert shown["beta"][:2].tolist() == result.subgroups["beta"].tolist()
    assert (2 * shown["beta"] / shown["se"])[2:].tolist() == pytest.approx(
        (2 * shown["beta"] / shown["se"])[2:].round()
    )
    assert "n" not in protect(result, 5).subgroups


def test_the_qq_plots_have_no_point_of_a_rare_feature_or_a_lone_double_carrier():
    genotypes, trait = cohort("quantitative")
    genotypes["G"] = np.maximum(genotypes["G"] * (genotypes["A"] == 0), only(genotypes, 0))
    genotypes.loc["S0", "A"], genotypes["H"] = 1, only(genotypes, 1)
    result = scan(genotypes, trait, order=2, anchor=["A"])
    shown = protect(result)
    assert rows_of(result.statistics, ("A", "G"))["p_interaction"].count() == 1
    assert {names[1] for names in combinations_of(shown.statistics)} == set("BCDEF")
    assert len(p_values_of(shown, "features")) == result.features["p"].count() - 1
    assert not {"beta", "se", "beta_lower"} & {*shown.features, *shown.statistics}


def test_a_pathway_that_adds_one_carrier_to_a_gene_or_to_another_pathway_is_left_out(tmp_path):
    genotypes, trait = cohort("binary")
    carriers = genotypes[list("ABCD")].assign(LONE=only(genotypes, 0), FEW=only(genotypes, 1))
    (tmp_path / "sets.gmt").write_text("NEAR_A\tx\tA\tLONE\nCD\tx\tC\tD\nNEAR_CD\tx\tC\tD\tFEW\n")
    genes = {name: [name] for name in carriers}
    result = scan_genes(tmp_path, carriers, genes, trait, order=1, pathways=tmp_path / "sets.gmt")
    cases = [rows_of(result.cells, (name,))["cases"].iloc[1:].sum() for name in ("NEAR_A", "A")]
    assert cases[0] - cases[1] == trait[0]
    shown = {name for (name,) in combinations_of(protect(result).table)}
    assert shown == {*"ABCD", "CD"}


def test_pooled_times_hold_the_pooled_peoples_events_and_rate():
    genotypes, time, event = times(maf=0.15)
    result = scan_times(genotypes[["A", "B"]], time, event=event)
    assert result.cells["n"].min() < 5
    cells = protect(result).cells_of(None)
    for labels, row in zip(cells.labels(), cells.rows.itertuples(), strict=True):
        inside = [
            genotypes[name].isin(map(int, text.split(" or ")))
            for name, text in zip("AB", labels, strict=True)
        ]
        inside = np.all(inside, axis=0)
        assert inside.sum() >= 5
        assert (row.events, row.estimate) == pytest.approx(
            (event[inside].sum(), event[inside].sum() / time[inside].sum())
        )


def test_the_event_and_time_of_one_person_who_lacks_a_call_are_lost_in_the_rounding():
    genotypes, time, event = times(maf=0.45)
    genotypes.loc[0, "A"] = np.nan
    result = scan_times(genotypes[["A", "B"]], time, event=event)
    assert time.sum() - result.cells["time"].sum() == pytest.approx(time[0])
    shown = protect(result).cells_of(None).rows
    exact = result.cells["estimate"].to_numpy()
    assert "time" not in shown
    assert (shown["events"] % np.maximum(5, np.rint(np.sqrt(shown["n"]) / 2)) == 0).all()
    assert (shown["lower"] <= exact).all()
    assert (exact <= shown["upper"]).all()


def test_min_count_hides_few_events_and_few_relatives():
    result = example("survival")
    assert not protect(result, 21).cells_of(None).rows["events"].between(1, 20).any()
    sentences = [
        "Allowed for 3 pairs of relatives, 1 of them identical, from x.",
        "Dropped 1 duplicated sample.",
    ]
    result = with_run(result, counts={"events": 17}, structure={"sentences": sentences})
    assert all(text in page_of(result) for text in ["17 events", *sentences])
    assert not re.search(r"17 events|\b3 pairs of|\b1 of them|\b1 duplicated", page_of(result, 21))


@pytest.mark.parametrize("fault", ["none", "missing", "miscalled"])
def test_a_card_warns_of_calls_that_differ_by_status(fault, tmp_path):
    genotypes, trait = cohort("binary", maf=0.35)
    cases = np.flatnonzero(trait := trait[::-1])  # A strong effect would itself disturb the equilibrium.
    if fault == "missing":
        genotypes.iloc[cases[:30], 0] = np.nan
    if fault == "miscalled":
        genotypes.iloc[cases, 0] = genotypes.iloc[cases, 0].replace(1, 2).mask(np.arange(len(cases)) < 4, 1)
    genotypes[["A", "B"]].astype("Int64").assign(y=trait.astype(int)).to_csv(
        tmp_path / "t.csv", index_label="IID", na_rep="NA"
    )
    read = gx.read_genotypes(tmp_path / "t.csv")
    read_trait = gx.read_trait(tmp_path / "t.csv", "y")
    result = scan(gx.snp_features(read, read_trait, qc=gx.QcSettings()), read_trait, order=2)
    card = section(result, "hits")
    assert ("A departs from Hardy-Weinberg" in card) == (fault == "miscalled")
    rate = re.search(r"cases and controls for A \(about (\d+)% and 100%\)", card)
    assert bool(rate) == (fault == "missing")
    assert not rate or int(rate[1]) == pytest.approx(100 - 3000 / len(cases), abs=2)
    hit = replace(result, features=result.features.assign(p_adj=0.01))
    for text in [repr(hit), section(hit, "answer")]:
        assert ("Call rates differ" in text) == (fault == "missing")
    assert not {"call_rate_cases", "p_hwe"} & set(protect(result).variants)


def test_no_card_tells_which_of_two_nearly_equal_genes_leads(tmp_path):
    """The smaller gene, which is left out, leads only if the one carrier that it lacks has a low trait."""
    genotypes, trait = cohort("quantitative")
    genotypes.iloc[:2, 1] = 1
    trait += 2 * genotypes["C"].to_numpy() * genotypes["D"].to_numpy()
    genes = {name: [name] for name in genotypes} | {"WIDER": ["A", "private"]}
    leads = set()
    for person in (0, 1):
        carriers = genotypes.assign(private=only(genotypes, person))
        result = scan_genes(tmp_path, carriers, genes, trait, order=2)
        leads |= set(result.signals[["feature_1", "feature_2"]].to_numpy().ravel()) & {"A", "WIDER"}
        shown = protect(result)
        numbers = dict(
            zip(map(frozenset, combinations_of(shown.signals)), shown.signals["signal"], strict=True)
        )
        assert set(numbers) == {frozenset(["WIDER", "B"]), frozenset("CD")}
        for table in (shown.checks, shown.variant_counts):
            assert set(table["signal"]) == {numbers[frozenset("CD")]}
        assert section(result, "hits").count("Its checks, subgroups and counts by variant are withheld") == 1
    assert leads == {"A", "WIDER"}


@pytest.mark.parametrize("n_rare", [0, 1, 6])
def test_a_significant_pair_of_genes_is_shown_whatever_became_of_its_snps_row(n_rare):
    genotypes, trait = cohort("binary", maf=0.3)
    rare = {f"R{person}": only(genotypes, person) for person in range(n_rare)}
    result = scan(genotypes.assign(**rare), trait, order=2)
    pairs = pd.DataFrame(
        {
            "gene_1": ["GC", "GE", "GR"],
            "gene_2": ["GD", "GF", "GG"],
            "verdict": ["interaction", "not-significant", "not-significant"],
            "p": [0.001, 0.1, 0.2],
            "p_adj": [0.003, 0.3, 0.6],
            "n_pairs": 1,
            "feature_1": ["C", "E", "R0" if n_rare else "H"],
            "feature_2": ["D", "F", "G"],
        }
    )
    assert rows_of(result.table, ("C", "D"))["verdict"].item() == "not-significant"
    for table in (result.table, result.table.drop(index=rows_of(result.table, ("C", "D")).index)):
        with_genes = replace(result, table=table, gene_pairs=pairs)
        assert "GC \N{MULTIPLICATION SIGN} GD (p = 0.003, interaction)" in section(with_genes, "answer")
        assert len(protect(with_genes).gene_pairs) == {0: 3, 1: 1, 6: 2}[n_rare]
