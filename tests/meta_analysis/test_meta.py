import shutil
import subprocess
from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gxgscan as gx
from gxgscan.result import read_tsv
from tests.cli.running import refuse, row_of, search, succeed
from tests.cli.test_replicate import diagnose, snp_sites, write_trait, write_vcf

QUICK = {"n_permutations": 0, "folds": 0, "top": 1}
NAMES = ["feature_1", "feature_2"]
PAIR = ("rs0", "rs1")


def genotypes(rng, n_samples, frequency=0.3, n_snps=12):
    counts = rng.binomial(2, frequency, (n_samples, n_snps))
    return pd.DataFrame(counts, columns=[f"rs{number}" for number in range(n_snps)])


def anchored(seed, /, n_samples=1500, beta=0.3, unit=1.0, binary=False, **options):
    rng = np.random.default_rng(seed)
    snps = genotypes(rng, n_samples)
    effect = beta * (snps["rs0"] * snps["rs1"]).to_numpy()
    trait = diagnose(rng, effect) if binary else unit * (effect + rng.normal(size=n_samples))
    return gx.scan(snps, trait, **{"anchor": "rs0"} | QUICK | options)


@pytest.fixture(scope="module")
def runs():
    return [anchored(1), anchored(2, 800), anchored(3, beta=0.15)]


def from_files(folder, name, sites, counts, ill, anchor="rs0"):
    inputs = [write_vcf(folder / f"{name}.vcf", sites, counts), *write_trait(folder / f"{name}.csv", ill)]
    search("snps", *inputs, "--anchor", anchor, "--permutations", 0, "--folds", 0, out=folder / name)
    return folder / name


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with metafor")
@pytest.mark.parametrize("binary", [False, True])
def test_it_equals_metafor(binary, tmp_path):
    results = [anchored(seed, beta=0.2 * seed, binary=binary) for seed in range(3)]
    pd.concat([each.statistics for each in results]).to_csv(tmp_path / "rows.csv")
    script = """
        if (!suppressMessages(require(metafor))) quit(status = 3)
        rows <- read.csv(commandArgs(TRUE))
        fits <- lapply(split(rows, rows$feature_2), function(d) rma(d$beta, sei = d$se, method = "FE"))
        write.csv(t(sapply(fits, function(f) c(f$beta, f$se, f$pval, f$QEp, f$I2 / 100))))
    """
    ran = subprocess.run(["Rscript", "-e", script, tmp_path / "rows.csv"], capture_output=True, text=True)
    if ran.returncode == 3:
        pytest.skip("needs R's metafor")
    theirs = pd.read_csv(StringIO(ran.stdout), index_col=0)
    ours = gx.meta(results).table.set_index("feature_2").loc[theirs.index]
    assert len(ours) == 11
    columns = ["beta", "se", "p", "p_heterogeneity", "i_squared"]
    np.testing.assert_allclose(ours[columns], theirs, rtol=1e-8, atol=1e-200)


def test_two_halves_with_other_alleles_names_and_order_give_the_whole(tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.binomial(2, np.r_[0.3, 0.5, 0.5, 0.5, 0.5, np.full(7, 0.25)][:, None], (12, 6000))
    # A SNP's minor allele may be ALT in one half and REF in the other.
    is_alt = counts.reshape(12, 2, 3000).mean(axis=2) < 1
    turned = np.flatnonzero(is_alt[:, 0] != is_alt[:, 1])
    ill = diagnose(rng, 0.5 * (counts[0] - 0.6) * (counts[1] - 1))
    whole = gx.load(from_files(tmp_path, "whole", snp_sites(), counts, ill))
    first = from_files(tmp_path, "first", snp_sites(), counts[:, :3000], ill[:3000])
    sites = snp_sites(swap=np.arange(12) % 3 < 2, id=[f"v{number}" for number in range(12)])
    sites.loc[6:, ["ref", "alt"]] = ["T", "C"]
    second = from_files(tmp_path, "second", sites[::-1], counts[::-1, 3000:], ill[3000:], anchor="v0")

    told = succeed("meta", first, second, "--out", tmp_path / "meta").out
    table = read_tsv(tmp_path / "meta/meta.tsv").set_index("feature_2")
    assert told.startswith("1 interaction found: rs0 \N{MULTIPLICATION SIGN} rs1")
    assert (table["cohorts"] == 2).all()
    features = read_tsv(tmp_path / "meta/meta_features.tsv")
    counted = features.query("cohort == 'first'").set_index("feature")["allele"]
    signs = np.where(counted == whole.variants.set_index("feature")["minor_allele"], 1, -1)
    expected = whole.statistics.set_index("feature_2")
    gaps = (table["beta"] - expected["beta"] * pd.Series(signs, counted.index)[expected.index]) / expected[
        "se"
    ]
    assert gaps.abs().max(skipna=False) < 0.1
    statuses = features.query("cohort == 'second'").set_index("feature")["status"]
    assert len(turned)
    assert set(statuses.index[statuses.str.endswith("sign reversed")]) == {f"rs{each}" for each in turned}
    assert statuses["rs0"] == "REF and ALT swapped"
    assert statuses["rs8"] == "other strand"
    assert "rs0 \N{MULTIPLICATION SIGN} rs1" in (tmp_path / "meta/forest.svg").read_text(encoding="utf-8")
    assert gx.meta([first, gx.load(second)]).table["p"].tolist() == pytest.approx(table["p"].tolist())
    assert "already holds" in refuse("meta", first, second, "--out", tmp_path / "meta")


def test_snps_whose_letters_cannot_orient_them(tmp_path):
    rng = np.random.default_rng(1)
    frequencies = np.r_[0.3, 0.2, 0.48, np.full(9, 0.3)][:, None]
    sites = snp_sites(alt=["G", "T", "T", *"G" * 9])
    other_strand = sites.assign(ref="T", alt=["C", "A", "A", *"C" * 8, "G"])
    only_rs1 = sites.assign(ref=["A", "T", *"A" * 10], alt=["G", "A", "T", *"G" * 9])
    folders = []
    for name, written in {"first": sites, "other_strand": other_strand, "only_rs1": only_rs1}.items():
        counts = rng.binomial(2, frequencies, (12, 1500))
        folders.append(from_files(tmp_path, name, written, counts, diagnose(rng, counts[0] * counts[1])))
    outcome = gx.meta(folders)
    status = outcome.features.set_index(["cohort", "name"])["status"]
    assert status["other_strand", "rs1"] == "strand told by frequency"
    assert status["other_strand", "rs2"].startswith("left out: neither")
    assert status["other_strand", "rs11"].startswith("left out: its alleles")
    assert status["only_rs1", "rs1"].startswith("left out: the counted allele")
    assert (outcome.cohorts.query("feature_2 == 'rs1'")["beta"] > 0.5).tolist() == [True, True]
    assert "3 features that could not be aligned" in " ".join(repr(outcome).split())


def test_genotypes_in_letters_are_aligned_by_their_letters():
    results = []
    for seed, frequency in enumerate([0.4, 0.6]):
        rng = np.random.default_rng(seed)
        snps = genotypes(rng, 1000).assign(rs1=rng.binomial(2, frequency, 1000))
        trait = 0.5 * snps["rs0"] * snps["rs1"] + rng.normal(size=1000)
        results.append(gx.scan(snps.map(["AA", "AG", "GG"].__getitem__), trait, anchor="rs0", **QUICK))
    assert row_of(results[1].statistics, PAIR)["beta"] < 0
    assert row_of(gx.meta(results).table, PAIR)["beta"] == pytest.approx(0.5, abs=0.15)


def test_the_correction_counts_every_cohorts_combinations(runs):
    outcome = gx.meta({"north": runs[0], "south": anchored(4, anchor="rs1")})
    assert outcome.table["cohorts"].value_counts().to_dict() == {1: 20, 2: 1}
    assert (
        outcome.table["p_interaction_adj"].tolist()
        == (21 * outcome.table["p_interaction"]).clip(upper=1).tolist()
    )
    alone = row_of(outcome.table, ("rs0", "rs5"))["p_interaction"]
    assert alone == pytest.approx(row_of(runs[0].statistics, ("rs0", "rs5"))["p_product"])
    assert gx.meta(runs).table["verdict"].tolist() == ["interaction"] + ["not-significant"] * 10
    assert "interaction" not in gx.meta(runs, tests=10**15, alpha=1e-9).table["verdict"].tolist()


def test_other_units_of_the_trait_change_nothing_but_the_unit(runs):
    same, other = gx.meta(runs[:2]), gx.meta([runs[0], anchored(2, 800, unit=38.7)])
    assert (same.run["unit"], other.run["unit"]) == ("trait units", "standard deviations of the trait")
    assert other.table["p_interaction"].tolist() == pytest.approx(same.table["p_interaction"].tolist())
    spread = runs[0].run["trait"]["sd"]
    assert other.table["beta"][0] * spread == pytest.approx(same.table["beta"][0], rel=0.03)
    assert other.table["p_heterogeneity"][0] > 0.01


def test_exposures_are_matched_whatever_their_names_and_units():
    def run(seed, name, coded):
        rng = np.random.default_rng(seed)
        snps, score = genotypes(rng, 1500), rng.normal(size=1500)
        trait = 0.3 * snps["rs0"] * score + rng.normal(size=1500)
        return gx.scan(snps, trait, exposure=pd.Series(coded(score), name=name), **QUICK)

    first = run(1, "prs", lambda score: score)
    outcome = gx.meta([first, run(2, "score", lambda score: 5 + score / 100)])
    lead = outcome.table.iloc[0]
    assert (set(lead[NAMES]), lead["cohorts"], lead["verdict"]) == ({"rs0", "prs"}, 2, "interaction")
    assert lead["beta"] == pytest.approx(0.3, abs=3 * lead["se"])
    assert outcome.run["unit"].endswith("per standard deviation of the exposure")

    smokers = run(3, "smokes", lambda score: np.where(score > 0, "yes", "no"))
    with pytest.raises(gx.InputError, match="continuous in only one"):
        gx.meta([first, smokers])
    with pytest.raises(gx.InputError, match="same names"):
        gx.meta([smokers, run(4, "smokes", lambda score: np.where(score > 0, "ever", "never"))])
    with pytest.raises(gx.InputError, match="more than two categories"):
        gx.meta([smokers, run(4, "smokes", lambda score: np.array(list("abc"))[np.digitize(score, [0, 1])])])


def test_the_unit_of_an_exposure_leaves_the_other_rows_alone(tmp_path):
    rng, folders = np.random.default_rng(6), [tmp_path / "a", tmp_path / "b"]
    sites = snp_sites(gene=["LDLR"] * 6 + ["other"] * 6, chrom=[*"111111222222"], pos=range(100, 112))
    for folder, unit in zip(folders, [1, 100], strict=True):
        counts = rng.binomial(2, np.repeat([0.03, 0.3], 6)[:, None], (12, 600))
        vcf = write_vcf(tmp_path / "both.vcf", sites, counts)
        trait = write_trait(tmp_path / "people.csv", rng.normal(size=600), prs=unit * rng.normal(size=600))
        partners = ["--exposure", "prs", "--common-snps", vcf, "--max-maf", 0.1, "--common-maf", 0.1]
        search("genes", vcf, *trait, "--trait", "ill", "--anchor", "LDLR", *partners, out=folder)
    own = gx.load(folders[1])
    aligned = gx.meta(folders).cohorts.query("cohort == 'b'").set_index("feature_2")["se"]
    factors = aligned / own.statistics.set_index("feature_2")["se"]
    assert factors.pop("prs") == pytest.approx(own.run["exposure"]["sd"])
    assert factors.tolist() == [1] * 6


def rare_genes(seed, odds_ratio=1.0):
    """A cohort in which chance gives the double carriers of a pair about two cases."""
    rng = np.random.default_rng(seed)
    genes = rng.random((4000, 60)) < 0.1
    ill = rng.random(4000) < 1 / (1 + np.exp(3 - np.log(odds_ratio) * (genes[:, 0] & genes[:, 30])))
    sets = [str(number) for number in range(30)], [str(number) for number in range(30, 60)]
    return gx.scan(genes.astype(np.int8), ill, between=sets, **QUICK)


def test_sparse_cohorts_make_no_effect_and_still_find_one():
    results = [rare_genes(seed, odds_ratio=6) for seed in range(6)]
    table = gx.meta(results).table
    lead, null = table.iloc[0], table.iloc[1:]
    assert (*lead[NAMES], lead["verdict"], lead["sparse"]) == ("0", "30", "interaction", True)
    assert lead["beta"] == pytest.approx(np.log(6), abs=3 * lead["se"])
    assert (null["verdict"] == "not-significant").all()
    assert (null[["p", "p_interaction"]] < 0.05).sum().max() <= stats.binom.isf(0.001, len(null), 0.05)
    assert abs(null["beta"].mean()) < 0.1
    # Weights of 1/se^2 are what the rule guards against.
    rows = pd.concat([each.statistics for each in results]).assign(weight=lambda rows: rows["se"] ** -2)
    sums = rows.assign(score=rows["beta"] * rows["weight"]).groupby(NAMES)[["score", "weight"]].sum()
    assert (sums["score"] / sums["weight"] ** 0.5 > 1.96).sum() > stats.binom.isf(1e-9, len(sums), 0.025)


def test_a_cohort_without_an_event_counts_against_the_effect():
    def run(seed, ratio):
        rng = np.random.default_rng(seed)
        genes = rng.random((2000, 2)) < 0.15
        times = rng.exponential(10 / np.where(genes.all(axis=1), ratio, 1))
        event = (times < 1).astype(int)
        return gx.scan(genes.astype(np.int8), times.clip(max=1), event=event, anchor="0", **QUICK)

    lucky, empty = run(1, 4), run(2, 1e-9)
    row = gx.meta([lucky, empty]).table.iloc[0]
    assert row["cohorts"] == 2
    assert row["p_interaction"] > 0.05 > lucky.statistics["p_product"][0]
    assert not row["beta"] > 1


def test_what_the_runs_own_tests_reject_is_no_interaction(runs):
    def without_evidence(result):
        return replace(result, statistics=result.statistics.assign(p_product=0.5, p_all_scales=0.5))

    outcome = gx.meta([without_evidence(each) for each in runs])
    assert row_of(outcome.table, PAIR)["verdict"] == "not-significant"
    assert "1 row would pass by p, but not" in " ".join(repr(outcome).split())


def test_main_effects_that_add_on_another_scale_are_no_interaction():
    def run(seed):
        rng = np.random.default_rng(seed)
        snps = genotypes(rng, 4000, n_snps=3)
        ill = rng.random(4000) < 0.05 + 0.2 * (snps["rs0"] + snps["rs1"]).to_numpy()
        return gx.scan(snps, ill, anchor="rs0", **QUICK)

    assert row_of(gx.meta([run(seed) for seed in range(4)]).table, PAIR)["verdict"] == "scale-dependent"


def test_neighbours_are_linked(tmp_path):
    rng, sites = (
        np.random.default_rng(2),
        snp_sites(chrom="1", pos=[1000, 5000, *range(10**7, 11 * 10**7, 10**7)]),
    )
    counts = rng.binomial(2, 0.3, (2, 12, 1000))
    folders = [
        from_files(tmp_path, name, sites, own, diagnose(rng, own[0] * (own[1] - own[2])))
        for name, own in zip("ab", counts, strict=True)
    ]
    verdicts = gx.meta(folders).table.set_index("feature_2")["verdict"]
    assert (verdicts["rs1"], verdicts["rs2"]) == ("linked", "interaction")


def test_snps_without_places_are_not_linked(tmp_path):
    rng, sites = np.random.default_rng(2), snp_sites(chrom="0", pos=0)
    folders = [
        from_files(tmp_path, name, sites, own, diagnose(rng, own[0] * (own[1] - own[2])))
        for name, own in zip("ab", rng.binomial(2, 0.3, (2, 12, 1000)), strict=True)
    ]
    assert row_of(gx.meta(folders).table, PAIR)["verdict"] == "interaction"


def test_people_in_common_are_noticed():
    rng = np.random.default_rng(3)
    snps, trait = genotypes(rng, 1000, n_snps=300), pd.Series(rng.normal(size=1000))
    whole, first, second = (
        gx.scan(snps[people], trait[people], anchor="rs0", **QUICK)
        for people in (slice(None), slice(500), slice(500, None))
    )
    assert "may share people" in gx.meta([whole, first]).run["notes"][0]
    assert gx.meta([first, second]).run["notes"] == []


def test_runs_that_cannot_be_pooled_are_refused(runs, tmp_path):
    rng = np.random.default_rng(5)

    def labelled(case):
        return gx.scan(genotypes(rng, 300), rng.choice(["a", "b"], 300), case=case, anchor="rs0", **QUICK)

    unrelated = gx.scan(genotypes(rng, 300).add_prefix("x"), rng.normal(size=300), anchor="xrs0", **QUICK)
    refused = {
        "at least two": [runs[0]],
        "one cohort, whose evidence would count twice": [runs[0], anchored(1, anchor="rs1", unit=2, seed=9)],
        "only the rows that did well": [runs[0], anchored(2, anchor=None)],
        "quantitative, and that of cohort 2 is binary": [runs[0], anchored(2, binary=True)],
        "marks a control": [labelled("a"), labelled("b")],
        "cohort 3 shares no combination": [*runs[:2], unrelated],
        "holds no finished run": [runs[0], tmp_path],
        "got a DataFrame": [runs[0], runs[1].table],
    }
    for message, given in refused.items():
        with pytest.raises(gx.InputError, match=message):
            gx.meta(given)
    for keywords in [{"tests": 3}, {"tests": float("nan")}, {"alpha": 5}]:
        with pytest.raises(gx.InputError, match=f"`{min(keywords)}`"):
            gx.meta(runs, **keywords)
    runs[0].save(tmp_path / "run")
    assert "count twice" in refuse("meta", tmp_path / "run", tmp_path / "run", "--out", tmp_path / "meta")
    assert not (tmp_path / "meta").exists()


def test_the_forest_plot_shows_each_cohort_but_no_few_people(runs):
    from matplotlib.figure import Figure

    outcome = gx.meta(dict(zip(["$a$", "b", "c"], runs, strict=True)))
    ax = gx.plot.forest(outcome, Figure().add_subplot(), top=1)
    assert [each.get_text() for each in ax.get_yticklabels()] == ["$a$", "b", "c", "pooled"]
    squares = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "s"]
    assert squares == [row_of(each.statistics, PAIR)["beta"] for each in runs]

    outcome.cohorts.loc[outcome.cohorts["feature_2"].eq("rs1").idxmax(), "joint_carriers"] = 4
    ax = gx.plot.forest(outcome, Figure().add_subplot(), top=20)
    headings = [each.get_text() for each in ax.texts if each.get_text().startswith("rs0")]
    assert len(headings) == 10
    assert "rs0 \N{MULTIPLICATION SIGN} rs1" not in headings
