import re
from dataclasses import replace

import pytest

from gxgscan.result import overview
from gxgscan.result.printing import summary_table
from gxgscan.result.summary import summarize
from gxgscan.result.words import format_number, format_p, listed
from tests.result.saved import ODD_NAMES, RECIPES, example, genes, scan, snps


def test_the_interaction_leads_and_a_hub_is_named_once():
    truth, result = genes(covariates=2).truth, example("genes")
    told, table = summarize(result), summary_table(result)
    assert told.headline.startswith("1 interaction found")
    assert told.headline.split()[3::2] == truth["causal"]
    assert "435 pairs among 30 genes" in told.searched
    assert "adjusted for age and sex" in told.searched
    assert truth["main_effects"][0] in told.found[-1]
    assert table["verdict"].iloc[0] == "interaction"
    assert "lower-order" not in set(table["verdict"])


@pytest.mark.parametrize(
    ("name", "headline"),
    [
        ("nothing", "No combination is significant"),
        ("scores only", "no permutations were run"),
        ("order 1", "3 genes associated"),
    ],
)
def test_a_run_without_an_interaction_still_has_an_answer(name, headline):
    told = summarize(example(name))
    assert headline in told.headline
    assert told.found
    assert told.meaning


@pytest.mark.parametrize("verdict", ["lower-order", "unresolved", "linked", None])
def test_no_other_verdict_is_told_as_an_interaction(verdict):
    result = example("genes")
    verdicts = result.table["verdict"].mask(result.table["p_study"] <= 0.05, verdict)
    told = summarize(replace(result, table=result.table.assign(verdict=verdicts)))
    assert told.headline.startswith(("No interaction", "Significant combinations, but none"))
    assert not any("is an interaction" in text for text in told.found)


def test_a_feature_that_is_significant_alone_is_told_though_no_pair_is():
    result = example("nothing")
    features = result.features.assign(p_adj=[0.01] + [1.0] * 29)
    assert (
        "Significant in a test of single features: GENE01."
        in summarize(replace(result, features=features)).found
    )


def test_a_notebook_shows_names_as_text():
    result = example("odd names")
    assert "<script>" not in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()
    assert ODD_NAMES[0] in repr(result)


@pytest.mark.parametrize(
    ("p", "text"), [(1 / 1001, "0.001"), (0.0504, "0.0504"), (1.23e-8, "1.2e-8"), (0, "<1e-300")]
)
def test_p_values(p, text):
    assert format_p(p) == text


def test_numbers_and_lists():
    assert [format_number(x) for x in (0.5, 999.7, 12345.6, -0.0)] == ["0.500", "1,000", "12,346", "0"]
    assert [listed(list(letters), 3) for letters in ("a", "abc", "abcde")] == [
        "a",
        "a, b and c",
        "a, b, c and 2 more",
    ]


@pytest.mark.parametrize("significant", [4, 5])
def test_many_main_effects_raise_the_question_of_ancestry(significant):
    result = example("genes")
    features = result.features.assign(p_adj=[0.01] * significant + [0.5] * (30 - significant))
    told = " ".join(summarize(replace(result, features=features)).found)
    assert ("of the 30 genes are significant alone. Linkage" in told) == (significant == 5)


@pytest.mark.parametrize("testable", [0, 1])
def test_a_search_with_nothing_to_test_is_not_told_as_a_negative_result(testable):
    result = example("nothing")
    run = result.run | {"counts": result.run["counts"] | {"testable_pairs": testable}}
    assert ("no pair has enough" in summarize(replace(result, run=run)).headline) == (testable == 0)


def sentences(result):
    told = summarize(result)
    return " ".join([told.headline, told.searched, *told.found, *told.meaning])


def test_null_data_under_a_screen_is_plainly_nothing_found():
    result = scan(snps(300), screen=10)
    assert result.table["p_study"].isna().any()
    assert summarize(result).headline.startswith("No combination is significant")
    assert f"with a corrected p of {format_p(result.table['p_study'].min())}:" in sentences(result)
    assert set(summary_table(result)["verdict"]) == {"not-significant"}


@pytest.mark.parametrize("name", RECIPES)
def test_no_missing_value_reaches_a_sentence(name):
    result = example(name)
    features = result.features.assign(score=float("nan"), p_adj=float("nan"))
    untested = result.table.assign(p_study=float("nan"), verdict=None)
    for table in [result.table, result.table.head(0), untested]:
        text = sentences(replace(result, table=table, features=features))
        assert not re.search(r"\b(nan|None|inf)\b|<NA>|\N{EN DASH}", text), text


def test_low_call_rates_are_told_for_leading_features_only():
    result = example("genes")
    first, second = result.table.query("verdict == 'interaction'").iloc[0][["feature_1", "feature_2"]]
    shown = " ".join(summary_table(result)["combination"])
    other = next(name for name in result.features["feature"] if name not in shown)
    rates = result.features["feature"].map({first: 0.56, second: 0.31, other: 0.1}).fillna(1.0)
    text = sentences(replace(result, features=result.features.assign(call_rate=rates)))
    assert f"Call rates are low for {first} (56%) and {second} (31%)." in text
    assert "Call rates" not in sentences(result)


def test_the_opening_overview_gives_each_note_once_and_the_lost_calls():
    cohort = snps()
    counts = {"samples_matched": 600, "genotype_samples": 600, "samples_dropped": {}, "variants_dropped": {}}
    counts |= {"variants_kept": 8, "variants_read": 8, "missing_calls": 1234, "half_calls": 2}
    counts |= {"notes": ["Of the genotypes.", "Of the trait."]}
    trait = replace(cohort.trait, notes=["Of the trait."])
    for lines in [
        overview.overview_of_features(replace(cohort.features, counts=counts), trait),
        overview.overview_of_samples(counts, overview.describe_trait(trait)),
    ]:
        assert [text for _, text in lines[-4:]] == [
            "1,234 calls missing in the kept variants",
            "2 half-calls taken as missing",
            "Of the trait.",
            "Of the genotypes.",
        ]
