"""Each signal is told once, in the answer, the page, the figures, the workbook and a replication."""

import re
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gxgscan as gx
from gxgscan.plot.privacy import protect
from gxgscan.report.cards import card_rows
from gxgscan.report.methods import methods_paragraph
from gxgscan.result.printing import summary_table
from gxgscan.result.rows import by_interest, combinations_of, is_proxy, rows_of
from gxgscan.result.summary import summarize
from tests.report.test_privacy import page_of
from tests.result.saved import FORMAT_1, example, ld_blocks

LEADS = [("A0", "B0"), ("C", "D")]
HEADLINE = "2 interactions found: A0 \N{MULTIPLICATION SIGN} B0 and C \N{MULTIPLICATION SIGN} D"


def with_run(result, **entries):
    return replace(result, run=result.run | {key: result.run[key] | new for key, new in entries.items()})


def with_few_carriers(result, name):
    carriers = result.features["carriers"].mask(result.features["feature"] == name, 3)
    return replace(result, features=result.features.assign(carriers=carriers))


@pytest.mark.parametrize("name", ["proxies", "no draws"])
def test_a_pair_and_its_proxies_are_one_finding_one_card_and_one_edge(name):
    result = example(name)
    assert (result.table["verdict"] == "interaction").sum() == 17
    assert summarize(result).headline == HEADLINE
    assert "(with 15 proxies)" in summarize(result).interactions[0].title
    assert summary_table(result).query("verdict == 'interaction'")["proxies"].tolist() == ["15", "0"]
    assert combinations_of(card_rows(protect(result))) == LEADS
    edges = gx.plot.interaction_graph(result).edges(data=True)
    assert [(a, b, each["signal"], each["proxies"]) for a, b, each in edges] == [
        ("A0", "B0", 1, 15),
        ("C", "D", 2, 0),
    ]
    assert len(gx.plot.network(result, Figure().add_subplot()).collections[0].get_segments()) == 2
    points = {line.get_label(): line for line in gx.plot.scree(result, Figure().add_subplot()).lines}
    assert len(points["interaction"].get_xdata()) <= 2
    page = page_of(result)
    assert "signal 1, 15 proxies" in page
    assert page.count(">proxy<") == 15
    assert 'data-verdict="not-significant"' not in page.rpartition(">proxy<")[0]


def test_leads_come_first_and_proxies_last_even_if_a_proxy_has_the_same_p():
    result = example("proxies")
    table = result.table.assign(p_interaction=0.0).iloc[::-1]
    ordered = by_interest(table, result.signals)
    assert combinations_of(ordered.head(2)) == LEADS
    assert ordered["signal"].tail(15).tolist() == [1] * 15


def test_an_interaction_needs_no_significant_score():
    result = example("proxies")
    result = replace(result, table=result.table.assign(p_study=0.6))
    assert summarize(result).headline == HEADLINE
    assert combinations_of(card_rows(protect(result))) == LEADS


def test_a_signal_has_the_verdict_of_its_lead():
    result = example("no draws")
    verdicts = result.table["verdict"].where(is_proxy(result.table, result.signals), "linked")
    told = summarize(replace(result, table=result.table[verdicts.notna()].assign(verdict=verdicts)))
    assert told.headline == "No interaction shown: 2 signals may have another cause"


@pytest.mark.parametrize(("draws", "why"), [(0, "no permutations were run"), (1, "cannot reach p = 0.05")])
def test_noise_without_enough_permutations_is_told_as_no_interaction(draws, why):
    genotypes, trait = ld_blocks()
    told = summarize(gx.scan(genotypes, trait[::-1], n_permutations=draws, threads=1))
    assert told.headline.startswith("No interaction is significant")
    assert why in told.searched


def test_the_answer_and_the_methods_tell_what_was_adjusted_for_and_what_was_not_tested():
    plain = example("no draws")
    result = with_run(
        plain, interactions={"adjusted_for": ["E", "F"], "complete": False}, settings={"condition": ["G"]}
    )
    assert "product of the features' levels" in methods_paragraph(plain)
    for text in ["main effects of E and F", "conditioned on G", "conditional on G", "search is incomplete"]:
        assert text in page_of(result)
        assert text not in page_of(plain)


def test_the_workbook_opens_on_the_signals(tmp_path):
    example("proxies").save(tmp_path)
    header, *rows = openpyxl.load_workbook(tmp_path / "results.xlsx").active.values
    assert pd.DataFrame(rows, columns=header)["n_rows"].tolist() == [16, 1]


def test_a_withheld_signal_leaves_no_trace_in_the_numbers_or_the_methods():
    genotypes, trait = ld_blocks()
    result = gx.scan(genotypes[["A0", "B0", *"CDEFGH"]], trait, n_permutations=0, threads=1)
    assert combinations_of(result.signals) == LEADS
    result = with_run(with_few_carriers(result, "A0"), interactions={"adjusted_for": ["A0", "E"]})
    shown, page = protect(result), page_of(result)
    assert shown.signals[["signal", "feature_1", "n_rows"]].to_numpy().tolist() == [[1, "C", 1]]
    assert shown.table["signal"].dropna().tolist() == [1]
    assert "1 interaction found" in page
    assert "main effects of E," in page
    assert not re.search(r"A0|(?i:signal 2)", page)


def with_few_who_lack(result, name):
    carriers = result.features["carriers"].mask(result.features["feature"] == name, result.features["n"] - 3)
    return replace(result, features=result.features.assign(carriers=carriers))


def test_a_withheld_lead_gives_the_page_of_a_run_in_which_its_best_proxy_leads():
    result = with_few_who_lack(example("proxies"), "A0")
    others = result.table[(result.table["signal"] == 1) & (result.table["feature_1"] != "A0")]
    best = combinations_of(others.nsmallest(1, "p_interaction"))[0]
    shown = protect(result)
    assert combinations_of(shown.signals) == [best, ("C", "D")]
    assert shown.signals["n_rows"].tolist() == [12, 1]

    # Here A0 has no effect at all, and the checks are those of the proxy.
    assert (result.checks["signal"] == 1).any()
    table, signals = result.table.copy(), result.signals.copy()
    table.loc[table["feature_1"] == "A0", ["signal", "verdict"]] = [pd.NA, "not-significant"]
    signals.loc[0, ["feature_1", "feature_2", "n_rows", "reason"]] = [*best, 12, "Another."]
    assert page_of(replace(result, table=table, signals=signals)) == page_of(result)


def test_the_proxies_of_a_lead_that_rests_on_a_few_carriers_are_left_out_with_it():
    shown = protect(with_few_carriers(example("proxies"), "A0"))
    assert combinations_of(shown.signals) == [("C", "D")]
    assert len(shown.checks) == (example("proxies").checks["signal"] == 2).sum()
    assert all(rows_of(rows, ("A1", "B1")).empty for rows in (shown.table, shown.pairs, shown.calibration))


def test_a_signal_takes_the_place_of_the_proxy_that_stands_in_for_its_lead():
    result = with_few_who_lack(example("proxies"), "A0")
    weak = result.table["p_interaction"].mask(is_proxy(result.table, result.signals), 1e-4)
    shown = protect(replace(result, table=result.table.assign(p_interaction=weak)))
    assert combinations_of(shown.signals)[0] == ("C", "D")
    assert rows_of(shown.table, ("C", "D"))["signal"].item() == 1


@pytest.mark.parametrize("min_count", [None, 21])
def test_the_exact_columns_are_dropped_and_the_tests_have_three_digits(min_count):
    shown = protect(example("proxies"), min_count)
    for table in (shown.table, shown.signals):
        assert not {"beta", "se", "joint_carriers", "carriers", "pos_1"} & set(table)
        p = table[["p_product", "p_cells", "p_interaction"]].dropna().to_numpy().ravel()
        assert p.tolist() == [float(f"{each:.3g}") for each in p]
    assert not {"main_effects", "candidates"} & set(shown.run["interactions"])


def test_where_gaps_would_tell_only_significant_rows_keep_either_test():
    shown = protect(with_few_carriers(example("no draws"), "H"))
    assert shown.table["signal"].count() == 17
    shown = protect(with_few_carriers(example("proxies"), "H"))
    assert "corrected p \N{LESS-THAN OR EQUAL TO} 1.0e-" in page_of(shown)
    others = shown.table[shown.table["verdict"] == "not-significant"]
    assert len(others) > 10
    assert others[["p_product", "p_cells"]].isna().all(axis=None)


def test_replication_tests_each_signal_once():
    outcome = gx.replicate(example("no draws"), *ld_blocks(1))
    table = outcome.table
    assert (combinations_of(table), table["signal"].tolist()) == (LEADS, [1, 2])
    assert table["verdict"].tolist() == ["replicated"] * 2
    assert table["p_adj"].min() == 2 * table["p"].min()
    assert "15 proxies" in " ".join(repr(outcome).split())


def test_replication_gives_an_exposure_of_three_categories_no_product_test():
    def study(seed):
        random = np.random.default_rng(seed)
        genotypes = pd.DataFrame(random.binomial(2, 0.4, (900, 3)), columns=list("ABC"))
        site = pd.Series(random.integers(3, size=900), name="site")
        return genotypes, random.normal(0.6 * genotypes["A"] * site), site.map(dict(enumerate("xyz")))

    (genotypes, trait, site), second = study(0), study(1)
    first = gx.scan(genotypes, trait, exposure=site, n_permutations=0, threads=1)
    alone = gx.scan(second[0][["A"]], second[1], exposure=second[2], n_permutations=0, threads=1)
    row = gx.replicate(first, *second[:2], exposure=second[2]).table.iloc[0]
    assert row["verdict"] == "replicated"
    assert np.isnan(row["beta"])
    assert np.log(row["p"]) == pytest.approx(np.log(alone.table["p_cells"].item()), abs=0.3)


def test_a_run_of_format_1_is_told_by_its_rows():
    result = gx.load(FORMAT_1)
    verdicts = result.table["verdict"].mask(
        result.table.index.isin(result.table.query("order == 2").index[:2]), "interaction"
    )
    result = replace(
        result,
        table=result.table.assign(
            verdict=verdicts, p_study=result.table["p_study"].mask(verdicts == "interaction", 0.02)
        ),
    )
    assert summarize(result).headline.startswith("2 interactions found")
    assert "counts of rows" in " ".join(summarize(result).found)
    assert "signal" not in summary_table(result)
    page = page_of(result)
    assert "both corrected p-values" in page
    assert "signal 1" not in page
    assert len(card_rows(protect(result)))


def test_a_second_cohort_may_be_named_by_family_and_individual(tmp_path):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (2, 600))
    table = pd.DataFrame({"FID": "f", "IID": [f"p{number}" for number in range(600)]})
    table["y"] = calls[0] * calls[1] + rng.normal(size=600)

    def vcf(name, ids):
        rows = [["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids]]
        for chrom, row in enumerate(np.array(["0/0", "0/1", "1/1"])[calls], 1):
            rows.append([str(chrom), "100", f"rs{chrom}", "A", "G", ".", ".", ".", "GT", *row])
        (tmp_path / name).write_text(
            "##fileformat=VCFv4.2\n" + "".join("\t".join(row) + "\n" for row in rows)
        )
        return gx.read_genotypes(tmp_path / name)

    plain, joined = vcf("plain.vcf", table["IID"]), vcf("joined.vcf", "f_" + table["IID"])
    trait = gx.read_trait(table, "y")
    result = gx.scan(gx.snp_features(plain, trait), trait, n_permutations=0)
    expected, found = (gx.replicate(result, each, trait).table for each in (plain, joined))
    assert len(expected) == 1
    pd.testing.assert_frame_equal(found, expected)
