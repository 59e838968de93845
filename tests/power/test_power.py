import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import gxgscan as gx
from gxgscan.power import paper_study, pooled, power_study, study
from gxgscan.power.replicates import (
    best_combinations,
    fixed_burdens,
    rare_variants,
    run_replicate,
    significant_pairs,
)
from gxgscan.power.scenario import METHODS, SCHEMES, PlannedSearch, Scenario
from gxgscan.power.verdict import reaches_interaction, search_codes
from gxgscan.result import read_tsv
from gxgscan.result.detectable import Levels, detectable_effect, smallest_effect
from gxgscan.simulate import Design, gene_cohort, get_model, snp_cohort
from gxgscan.simulate.genome import Genes
from tests.cli.running import gxgscan, row_of


def rates(result):
    return result.table.set_index(["samples", "method"])["rate"]


def test_results_depend_on_the_seed_alone():
    options = {"replicates": 30, "n_permutations": 39}
    whole = power_study(
        ["gxgrare-3", "gxgrare-1"], [300, 500], methods=["spa", "maf-ig"], workers=2, **options
    )
    part = power_study(["gxgrare-1"], [500], methods=["maf-ig"], **options).table
    pd.testing.assert_frame_equal(whole.table.tail(1).reset_index(drop=True), part)
    other = power_study(["gxgrare-3", "gxgrare-1"], [300, 500], methods=["spa", "maf-ig"], seed=2, **options)
    assert list(other.table["hits"]) != list(whole.table["hits"])
    lower, upper = proportion_confint(other.table["hits"], 30, method="wilson")
    assert other.table[["lower", "upper"]].to_numpy().T.tolist() == [
        pytest.approx(lower),
        pytest.approx(upper),
    ]


def test_every_gene_method_holds_its_level_and_finds_a_strong_effect():
    null = power_study(["null"], [500], replicates=300, n_permutations=99).table
    assert len(null) == 10
    assert null["hits"].between(3, stats.binom.isf(0.001, 300, 0.05)).all(), null
    strong = power_study([get_model("gxgrare-7", form="additive", odds_ratio=3)], [1500], replicates=10)
    assert (strong.table["rate"] >= 0.9).all(), strong.table


def test_an_exact_annotation_helps_when_few_variants_act():
    model = get_model("gxgrare-7", form="additive", effective_ratio=0.1)
    found = rates(
        power_study([model], [1500], methods=["maf-ig", "functional-ig", "conservation-ig"], replicates=60)
    )
    assert min(found[1500, "functional-ig"], found[1500, "conservation-ig"]) > found[1500, "maf-ig"] + 0.2


def test_snp_methods_gain_power_with_samples_and_hold_their_level():
    found = rates(power_study(["entropy-1"], [30, 1000], snps=[30], replicates=20))
    assert (found[1000] >= 0.95).all()
    assert (found[30] < 0.7).all()
    null = power_study(["null"], [200], snps=[8], replicates=60, n_permutations=39).table
    assert list(null["method"]) == ["ig", "mdr-ba"]
    assert 0 < null["hits"].sum() < 16


def test_the_planned_verdict_agrees_with_whole_scans():
    verdicts = []
    for seed in range(24):
        cohort = gene_cohort(1500, 40, pair=5, seed=seed)
        table = gx.scan(cohort.features, cohort.trait, n_permutations=200, folds=0, top=20).table
        scanned = table.query("verdict == 'interaction'")[["feature_1", "feature_2"]].to_numpy().tolist()
        pair = cohort.features.dense([cohort.features.names.index(name) for name in cohort.truth["causal"]])
        planned = reaches_interaction(pair, cohort.trait, PlannedSearch.of_pairs(40))
        verdicts.append((cohort.truth["causal"] in scanned, planned))
    assert 4 <= sum(scanned for scanned, _ in verdicts) <= 22
    assert sum(scanned != planned for scanned, planned in verdicts) <= 2


@pytest.mark.parametrize(
    ("name", "odds_ratio", "search"),
    [
        ("gene-gene", 3.5, PlannedSearch.of_pairs(12, 1)),
        ("gene-exposure", 1.7, PlannedSearch.of_two_sets(12, 1)),
    ],
)
def test_the_planned_verdict_agrees_with_targeted_scans(name, odds_ratio, search):
    rates = (0.1, 0.3) if name == "gene-gene" else 0.1
    model, verdicts = get_model(name, odds_ratio=odds_ratio, carrier_rate=rates, main_effect=(2, 1.3)), []
    for seed in range(12):
        cohort = gene_cohort(2000, 12, model=model, case_fraction=0.2, seed=seed)
        names = cohort.truth["effects"][0]["features"]
        target = {"anchor": names[0]} if cohort.exposure is None else {"exposure": cohort.exposure}
        table = gx.scan(cohort.features, cohort.trait, n_permutations=0, folds=0, **target).table
        codes = cohort.features.dense([cohort.features.names.index(each) for each in names[: model.order]])
        planned = reaches_interaction(codes, cohort.trait, search, cohort.exposure)
        verdicts.append((row_of(table, names)["verdict"] == "interaction", planned))
    assert 0 < sum(scanned for scanned, _ in verdicts) < 12
    assert sum(scanned != planned for scanned, planned in verdicts) <= 1


@pytest.mark.parametrize(
    ("name", "options", "levels", "quantitative"),
    [
        ("gene-gene", {"carrier_rate": (0.1, 0.3)}, [Levels.of_gene(0.1), Levels.of_gene(0.3)], False),
        ("gene-snp", {"carrier_rate": 0.1, "maf": 0.3}, [Levels.of_gene(0.1), Levels.of_snp(0.51)], True),
        ("gene-exposure", {"carrier_rate": 0.1}, [Levels.of_gene(0.1), Levels.of_exposure()], False),
    ],
)
def test_the_calculated_smallest_effect_has_its_power_in_simulation(name, options, levels, quantitative):
    beta = smallest_effect(levels, 5000, None if quantitative else 0.1, 0.05 / 200)
    model = get_model(name, odds_ratio=np.exp(beta), **options)
    design = Design(case_fraction=0.1, quantitative=quantitative)
    scenario = Scenario(
        model, "gene", 5000, ("interaction",), design=design, targeted=PlannedSearch.of_size(200)
    )
    hits = sum(run_replicate(scenario, 1, number)[0] for number in range(60))
    assert stats.binomtest(hits, 60, 0.8).pvalue > 0.01


def test_a_run_says_what_it_could_have_found():
    cohort = gene_cohort(3000, 20, carrier_rates=(0.05, 0.4))
    result = gx.scan(cohort.features, cohort.trait, n_permutations=0, folds=0)
    genes = [Levels.of_gene(each / 3000) for each in result.features["carriers"].sort_values(ascending=False)]
    found = detectable_effect(result)
    assert found.best == smallest_effect(genes[:2], 3000, 0.5, 0.05 / 190) < found.typical
    rarest = result.features["feature"][result.features["carriers"].idxmin()]
    anchored = gx.scan(cohort.features, cohort.trait, anchor=rarest, n_permutations=0, folds=0)
    assert detectable_effect(anchored).best == smallest_effect([genes[-1], genes[0]], 3000, 0.5, 0.05 / 19)
    assert detectable_effect(gx.scan(cohort.features, cohort.trait, order=1, n_permutations=0)) is None


@pytest.mark.parametrize(
    ("name", "sizes", "tests"),
    [
        ("gene-gene", {"genes": 100}, 4950),
        ("gene-gene", {"genes": 100, "anchors": 3}, 3 * 97 + 3),
        ("gene-snp", {"anchors": 2, "snps": [200]}, 400),
        ("gene-exposure", {"genes": 20}, 20),
        ("gxgrare-1", {"tests": 7}, 7),
    ],
)
def test_a_design_is_corrected_for_its_own_tests(name, sizes, tests):
    sizes = {"snps": [], "genes": None, "anchors": None, "tests": None} | sizes
    assert [each.tests for each in study._planned_searches(get_model(name), **sizes)] == [tests]


@pytest.mark.parametrize("score", ["ig", "ba"])
def test_the_best_combinations_are_those_of_scan(score):
    cohort = snp_cohort(200, 40)
    result = gx.scan(cohort.features, cohort.trait, score=score, folds=5, n_permutations=0)
    best = search_codes(cohort.features.codes, cohort.trait, best_combinations, score=score, folds=5, top=1)
    by_score, by_folds = ([cohort.features.names[row] for row in each] for each in best)
    assert by_score == result.table.loc[0, ["feature_1", "feature_2"]].tolist()
    assert by_folds == result.run["best_models"]["mdr"]["features"]


def test_a_plan_gives_a_size_with_eighty_percent_power(tmp_path):
    options = ["--model", "gxgrare-1", "--genes", 18000, "--samples", "500,8000", "--replicates", 40]
    run = gxgscan("power", *options, "--threads", 1, "--out", tmp_path)
    assert run.status == 0, run.err
    size = int(read_tsv(tmp_path / "sample_sizes.tsv")["samples"].iloc[0])
    assert f"needs about {size:,} samples" in run.out
    assert (tmp_path / "power.png").read_bytes().startswith(b"\x89PNG")
    again = rates(power_study(["gxgrare-1"], [size // 2, size], genes=18000, replicates=60, seed=7))
    assert again[size // 2, "interaction"] < 0.6 < again[size, "interaction"] < 0.97


def test_the_papers_grids_are_whole():
    effects, nulls = study._gxgrare_grid()
    for grid, size in [(study._entropy_grid(), 8 * 15), (effects, 10 * 5 * 10 * 4), (nulls, 5)]:
        assert len({tuple(scenario.labels().values()) for scenario in grid}) == size


@pytest.mark.parametrize("name", ["entropy", "gxgrare"])
def test_a_thinned_paper_study_is_saved_with_its_figures(tmp_path, monkeypatch, name):
    entropy, (effects, nulls) = study._entropy_grid(), study._gxgrare_grid()
    monkeypatch.setattr(study, "_entropy_grid", lambda: entropy[:4])
    monkeypatch.setattr(study, "_gxgrare_grid", lambda: (effects[:200:50], nulls[:1]))
    result = paper_study(name, replicates=4)
    result.save(tmp_path)
    totals = pooled(read_tsv(tmp_path / "power.tsv"), ["model", "features", "samples"])
    assert set(totals["replicates"]) == ({4} if name == "entropy" else {4, 40})
    assert all(method in (tmp_path / "power.svg").read_text() for method in result.table["method"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "entropy-1,gxgrare-1"], "two kinds"),
        (["--model", "entropy-1", "--methods", "skat"], "no method for snps"),
        (["--model", "gxgrare-1", "--methods", "interaction"], "--genes"),
        (["--model", "gxgrare-1", "--samples", "many"], "takes numbers"),
        (["--model", "entropy-1", "--snps", "5000000"], "limit"),
        (["--model", "null", "--replicates", "0"], "replicates must"),
        (["--study", "entropy", "--samples", "100"], "fixes"),
        ([], "--model"),
        (["--model", "gene-gene"], "--genes, or else --tests"),
        (["--model", "gene-gene", "--genes", "5", "--anchors", "5"], "more than 5"),
        (["--model", "gene-gene", "--genes", "5", "--tests", "5"], "takes the place"),
        (["--model", "gene-gene", "--tests", "0"], "whole number from 1"),
        (["--model", "gene-gene", "--tests", "5", "--methods", "skat"], "only with --methods interaction"),
        (["--model", "gene-gene", "--tests", "5", "--carrier-rate", "0.1,0.2,0.3"], "one or two values"),
        (["--model", "gene-exposure", "--tests", "5", "--maf", "0.1"], "has no --maf"),
        (["--model", "gene-exposure", "--snps", "5"], "leave --snps out"),
    ],
)
def test_bad_requests_are_explained(tmp_path, options, message):
    run = gxgscan("power", *options, "--out", tmp_path)
    assert run.status == 2
    assert message in run.err


@pytest.mark.parametrize("score", ["ig", "ba"])
def test_pair_tests_agree_with_the_scans_pointwise_p(tmp_path, score):
    """Through files, so that each scheme is the one that `gxgscan genes` applies."""
    answers = []
    for seed in range(6):
        cohort = gene_cohort(
            800, 2, model=get_model("gxgrare-6", form="additive", effective_ratio=0.2), seed=seed
        )
        genotypes = gx.read_genotypes(cohort.write(tmp_path / str(seed))["genotypes"])
        variants = cohort.variants
        marks = variants["conservation"].to_numpy(), (variants["impact"] == "MODERATE").to_numpy()
        genes = rare_variants(Genes(cohort.minor_counts, np.array([0, 20, 40]), *marks))
        hits = significant_pairs(genes, fixed_burdens(genes), cohort.trait, METHODS["gene"], 119, 1)
        for scheme in SCHEMES:
            options = {"conservation": "CONS", "threshold": 0.5005} if scheme == "conservation" else {}
            features = gx.collapse(genotypes, cohort.trait, scheme=scheme, **options)
            result = gx.scan(
                features, cohort.trait, score=score, n_permutations=0, folds=0, pointwise=119, follow_up=False
            )
            answers.append((result.table["p_perm"].iloc[0] <= 0.05, hits[f"{scheme}-{score}"]))
    assert set(answers) == {(True, True), (False, False)}
