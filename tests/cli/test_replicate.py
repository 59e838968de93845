import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import kstest
from statsmodels.stats.multitest import multipletests

import gxgscan as gx
from gxgscan.data import Trait
from gxgscan.followup.interaction import interaction_test
from gxgscan.models import BINARY, fit_null_model
from gxgscan.replication.outcome import holm, retest
from gxgscan.result import read_tsv
from gxgscan.result.rows import rows_of
from tests.cli.running import refuse, row_of, search, succeed

QUICK = ["--permutations", 100, "--folds", 3]
N_GENES, PER_GENE, N_SNPS = 8, 30, 12
GENES, SNPS = ("G0", "G1"), ("rs0", "rs1")
ANN_HEADER = (
    "##INFO=<ID=ANN,Number=.,Type=String,"
    "Description=\"Functional annotations: 'Allele | Annotation | Annotation_Impact | Gene_Name'\">"
)


def write_vcf(path, sites, counts, ploidy=2):
    """`counts` are copies of ALT. A site with `swap` is written with its alleles the other way round."""
    samples = "\t".join(f"P{number}" for number in range(counts.shape[1]))
    lines = [
        "##fileformat=VCFv4.2",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        *[ANN_HEADER] * ("gene" in sites),
        *(f"##contig=<ID={name}>" for name in sites["chrom"].unique()),
        f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{samples}",
    ]
    calls = np.array([["0", "1", ""], ["0/0", "0/1", "1/1"]])
    for site, copies in zip(sites.to_dict("records"), counts, strict=True):
        alleles = ploidy if site["chrom"] == "X" else 2
        ref, alt = (site["alt"], site["ref"]) if site.get("swap") else (site["ref"], site["alt"])
        info = f"ANN={alt}|missense_variant|MODERATE|{site['gene']}" if "gene" in site else "."
        fixed = [site["chrom"], str(site["pos"]), site["id"], ref, alt, ".", "PASS", info, "GT"]
        lines.append(
            "\t".join([*fixed, *calls[alleles - 1, alleles - copies if site.get("swap") else copies]])
        )
    path.write_text("\n".join(lines) + "\n")
    return path


def write_trait(path, values, **others):
    ids = [f"P{number}" for number in range(len(values))]
    pd.DataFrame({"IID": ids, "ill": values, **others}).to_csv(path, index=False)
    return ["--pheno", path]


def diagnose(rng, log_odds):
    return (rng.random(len(log_odds)) < 1 / (1 + np.exp(0.5 - log_odds))).astype(int)


def snp_sites(**changes):
    numbers = np.arange(N_SNPS)
    sites = {"chrom": (numbers + 1).astype(str), "pos": 5_000_000, "id": [f"rs{n}" for n in numbers]}
    return pd.DataFrame(sites | {"ref": "A", "alt": "G"} | changes)


def snp_study(seed, frequency=0.4, sign=1):
    rng = np.random.default_rng(seed)
    counts = rng.binomial(2, frequency, (N_SNPS, 1200))
    return counts, diagnose(rng, sign * 1.2 * (counts[0] - 1) * (counts[1] - 1))


def gene_sites(**changes):
    gene, place = np.divmod(np.arange(N_GENES * PER_GENE), PER_GENE)
    sites = {"chrom": (gene + 1).astype(str), "pos": 100 + 10 * place, "gene": [f"G{n}" for n in gene]}
    return pd.DataFrame(sites | {"id": ".", "ref": "C", "alt": "T"} | changes)


def gene_study(seed):
    rng = np.random.default_rng(seed)
    counts = rng.binomial(2, 0.005, (N_GENES * PER_GENE, 2000))
    carriers = counts.reshape(N_GENES, PER_GENE, -1).any(axis=1)
    return counts, diagnose(rng, 2.5 * (carriers[0] & carriers[1]))


def first_run(folder, command, sites, study, *options):
    counts, ill = study
    inputs = [write_vcf(folder / "first.vcf", sites, counts), *write_trait(folder / "first.csv", ill)]
    search(command, *inputs, *QUICK, *options, out=folder / "run")
    return folder / "run"


def replicated(run, folder, sites, study, *options, ploidy=2):
    counts, ill = study
    inputs = [
        write_vcf(folder / "second.vcf", sites, counts, ploidy),
        *write_trait(folder / "second.csv", ill),
    ]
    outcome = succeed("replicate", run, *inputs, *options, "--force", "--out", folder / "out")
    tables = [read_tsv(folder / "out" / name) for name in ("replication.tsv", "replication_variants.tsv")]
    return *tables, " ".join(outcome.out.split())


def product_term(first, second, ill):
    """The plain logistic fit of the product beside each feature's categories."""
    categories = [pd.get_dummies(each, drop_first=True, dtype=float) for each in (first, second)]
    design = np.column_stack([first * second, np.ones(len(ill)), *categories])
    return sm.Logit(ill, design).fit(disp=0).params[0]


@pytest.fixture(scope="module")
def snp_run(tmp_path_factory):
    return first_run(tmp_path_factory.mktemp("snps"), "snps", snp_sites(), snp_study(1))


@pytest.fixture(scope="module")
def gene_run(tmp_path_factory):
    return first_run(tmp_path_factory.mktemp("genes"), "genes", gene_sites(), gene_study(1))


def test_planted_gene_pair_replicates_and_chance_hits_do_not(gene_run, tmp_path):
    counts, ill = gene_study(2)
    rng = np.random.default_rng(0)
    sites, present = gene_sites(swap=rng.random(len(counts)) < 0.3), rng.random(len(counts)) > 0.15
    table, variants, told = replicated(
        gene_run, tmp_path, sites[present], (counts[present], ill), "--top", 10
    )

    assert table["verdict"].tolist() == ["replicated"] + ["not-replicated"] * 9
    assert told.startswith("Replicated: 1 of 10 (G0 \N{MULTIPLICATION SIGN} G1)")
    own = variants[variants["feature"] == "G0"].sort_values("pos")
    expected = np.where(present, np.where(sites["swap"], "REF and ALT swapped", "same alleles"), "absent")
    assert own["status"].tolist() == expected[:PER_GENE].tolist()

    carriers = (counts * present[:, None]).reshape(N_GENES, PER_GENE, -1).any(axis=1).astype(int)
    best = row_of(table, GENES)
    assert (best["direction"], best["joint_carriers"]) == ("same", (carriers[0] & carriers[1]).sum())
    assert best["beta"] == pytest.approx(product_term(carriers[0], carriers[1], ill), rel=0.05)


def test_burdens_gain_the_second_cohorts_own_variants_unless_told_not_to(gene_run, tmp_path):
    counts, ill = gene_study(2)
    sites = gene_sites()
    private = sites.index % 2 == 1
    sites.loc[private, "pos"] += 1
    for options, counted in [([], np.ones(len(sites), bool)), (["--same-variants"], ~private)]:
        table, variants, _ = replicated(gene_run, tmp_path, sites, (counts, ill), *options)
        carriers = (counts * counted[:, None]).reshape(N_GENES, PER_GENE, -1).any(axis=1)
        assert row_of(table, GENES)["joint_carriers"] == (carriers[0] & carriers[1]).sum()
        assert variants["status"].eq("new in this cohort").sum() == (0 if options else PER_GENE)

    _, variants, told = replicated(gene_run, tmp_path, sites.drop(columns="gene"), (counts, ill))
    assert variants["used"].sum() == PER_GENE
    assert "does not say which gene a variant is in" in told


def test_a_first_cohorts_variant_stays_when_a_little_commoner_but_not_when_common(gene_run, tmp_path):
    counts, ill = gene_study(2)
    counts[:2] = np.random.default_rng(0).binomial(2, [[0.02], [0.99]], (2, 2000))
    _, variants, _ = replicated(gene_run, tmp_path, gene_sites(), (counts, ill))
    assert variants[["used", "status"]].head(2).to_numpy().tolist() == [
        [True, "same alleles"],
        [False, "the counted allele is the common one here"],
    ]


def test_effect_based_collapsing_keeps_the_variants_that_the_first_cohort_chose(tmp_path):
    run = first_run(tmp_path, "genes", gene_sites(), gene_study(1), "--collapse", "effect")
    counts, ill = gene_study(2)
    table, variants, _ = replicated(run, tmp_path, gene_sites(), (counts, ill), "--top", 10)
    chosen = gx.load(run).variants.query("chosen and feature in @GENES")
    assert 0 < len(chosen) < 2 * PER_GENE
    assert set(variants.query("feature in @GENES")["variant"]) == set(chosen["variant"])
    rows = [(chosen.loc[chosen["feature"] == gene, "pos"] - 100) // 10 for gene in GENES]
    both = counts[rows[0]].any(axis=0) & counts[rows[1] + PER_GENE].any(axis=0)
    assert row_of(table, GENES)["joint_carriers"] == both.sum()


def test_snp_alleles_are_followed_through_swaps_strands_and_builds(snp_run, tmp_path):
    # The first cohort's minor allele is the major one here.
    counts, ill = study = snp_study(2, frequency=0.55)
    expected, *_ = replicated(snp_run, tmp_path, snp_sites(), study)
    best = row_of(expected, SNPS)
    assert best["verdict"] == "replicated"
    assert best["beta"] == pytest.approx(product_term(counts[0], counts[1], ill), rel=0.05)

    swap = np.arange(N_SNPS) == 0
    for changes, status in [
        ({"swap": swap}, "REF and ALT swapped"),
        ({"ref": "T", "alt": "C"}, "other strand"),
        ({"ref": "T", "alt": "C", "swap": swap, "id": "."}, "other strand, REF and ALT swapped"),
        ({"pos": 77}, "same alleles"),
    ]:
        table, variants, _ = replicated(snp_run, tmp_path, snp_sites(**changes), study)
        pd.testing.assert_frame_equal(table, expected)
        assert variants["status"][0] == status


def test_accuracy_is_that_of_the_first_cohorts_risk_map(snp_run, tmp_path):
    (first, first_ill), (second, ill) = snp_study(1), snp_study(2)
    risks = pd.Series(first_ill).groupby(3 * first[0] + first[1]).mean()
    high = (risks >= first_ill.mean()).to_numpy()[3 * second[0] + second[1]]
    table, *_ = replicated(snp_run, tmp_path, snp_sites(), (second, ill))
    assert table["ba"][0] == pytest.approx((high[ill == 1].mean() + 1 - high[ill == 0].mean()) / 2)
    assert table["ba_first"][0] == row_of(gx.load(snp_run).table, SNPS)["ba_test"]


def test_the_reverse_pattern_is_no_replication(snp_run, tmp_path):
    table, *_ = replicated(snp_run, tmp_path, snp_sites(), snp_study(2, sign=-1))
    assert (table["verdict"][0], table["direction"][0]) == ("opposite", "opposite")
    assert table["ba"][0] < 0.5


def test_the_first_cohort_does_not_replicate_itself(snp_run, tmp_path):
    table, _, told = replicated(snp_run, tmp_path, snp_sites(), snp_study(1))
    assert row_of(table, SNPS)["verdict"] == "same-cohort"
    assert told.startswith("Replicated: 0 of")


def test_cohorts_that_share_no_variant(gene_run, snp_run, tmp_path):
    sites = gene_sites()
    table, variants, _ = replicated(gene_run, tmp_path, sites.assign(pos=sites["pos"] + 1), gene_study(2))
    assert row_of(table, GENES)["verdict"] == "replicated"
    assert set(variants["status"]) == {"absent, or failed QC", "new in this cohort"}
    table, *_ = replicated(snp_run, tmp_path, snp_sites(pos=7, id="."), snp_study(2))
    assert set(table["verdict"]) == {"untestable"}


def test_another_allele_at_the_site_is_not_the_variant(snp_run, tmp_path):
    sites = snp_sites(alt=["C", *"G" * (N_SNPS - 1)])
    table, _, told = replicated(snp_run, tmp_path, sites, snp_study(2))
    assert row_of(table, SNPS)["verdict"] == "untestable"
    assert "no usable variant of rs0" in told


def test_a_palindromic_snp_whose_frequency_has_flipped_is_not_guessed(tmp_path):
    sites = snp_sites(alt="T")
    run = first_run(tmp_path, "snps", sites, snp_study(1, frequency=0.3))
    counts, ill = snp_study(2, frequency=0.3)
    assert row_of(replicated(run, tmp_path, sites, (counts, ill))[0], SNPS)["verdict"] == "replicated"
    counts[0] = 2 - counts[0]
    assert row_of(replicated(run, tmp_path, sites, (counts, ill))[0], SNPS)["verdict"] == "untestable"


def test_a_male_has_one_copy_of_the_allele_even_where_it_is_the_major_one(tmp_path):
    sites = snp_sites(chrom=["X", *map(str, range(1, N_SNPS))])
    run = first_run(tmp_path, "snps", sites, snp_study(1))
    rng, ploidy = np.random.default_rng(2), np.tile([1, 2], 600)
    counts = rng.binomial(2, 0.6, (N_SNPS, 1200))
    counts[0] = rng.binomial(ploidy, 0.6)
    ill = diagnose(rng, 1.2 * (counts[0] - 1) * (counts[1] - 1))
    best = row_of(replicated(run, tmp_path, sites, (counts, ill), ploidy=ploidy)[0], SNPS)
    assert best["joint_carriers"] == (counts[0] * counts[1] > 0).sum()
    assert best["beta"] == pytest.approx(product_term(counts[0], counts[1], ill), rel=0.05)


def test_tables_without_alleles_with_a_measurement_covariates_and_an_exposure(tmp_path):
    for seed, name in enumerate(["first.csv", "second.csv"]):
        rng = np.random.default_rng(seed)
        people = pd.DataFrame(rng.binomial(2, 0.45 + seed / 10, (800, 5)), columns=list("ABCDE"))
        people = people.assign(age=rng.normal(size=800), smokes=rng.integers(2, size=800))
        people["level"] = people["age"] + people["B"] * people["smokes"] + rng.normal(size=800)
        people.to_csv(tmp_path / name, index=False)
    options = ["--trait", "level", "--covariates", "age", "--exposure", "smokes", *QUICK]
    search("snps", tmp_path / "first.csv", *options, out=tmp_path / "run")
    outcome = succeed("replicate", tmp_path / "run", tmp_path / "second.csv", "--out", tmp_path / "run")
    best = row_of(read_tsv(tmp_path / "run/replication.tsv"), ["B", "smokes"])
    assert (best["verdict"], best["beta"]) == ("replicated", pytest.approx(1, abs=3 * best["se"]))
    assert "Covariates  age" in outcome.err

    assert "--force" in refuse(
        "replicate", tmp_path / "run", tmp_path / "second.csv", "--out", tmp_path / "run"
    )
    people.assign(smokes=people["smokes"] + 1).to_csv(tmp_path / "recoded.csv", index=False)
    assert "Code it alike" in refuse("replicate", tmp_path / "run", tmp_path / "recoded.csv")


def test_a_run_without_hits_and_traits_that_do_not_fit(tmp_path):
    run = first_run(tmp_path, "snps", snp_sites(), snp_study(3, sign=0))
    table, _, told = replicated(run, tmp_path, snp_sites(), snp_study(4, sign=0))
    assert table["verdict"].tolist() == ["not-replicated"] * 10
    assert "has no hit" in told

    second = ["replicate", run, tmp_path / "second.vcf"]
    assert "--case 1" in refuse(*second, "--pheno", tmp_path / "second.csv", "--case", 0)
    assert "was binary" in refuse(*second, *write_trait(tmp_path / "height.csv", np.arange(1200) / 7))
    assert "no finished run" in refuse("replicate", tmp_path, tmp_path / "second.vcf")


def test_named_combinations_are_tested_whatever_the_run_found(snp_run, tmp_path):
    counts, _ = snp_study(2)
    described = gx.load(snp_run).cells
    unseen = next(pair for n in range(3, 12) if rows_of(described, pair := ("rs2", f"rs{n}")).empty)
    product = (counts[0] - 1) * (counts[1] - 1) + (counts[2] - 1) * (counts[int(unseen[1][2:])] - 1)
    study = counts, diagnose(np.random.default_rng(0), 1.2 * product)
    (tmp_path / "pairs.txt").write_text(f"RS1 rs0\n{' '.join(unseen)}\nrs0 rs1\nrs0 other\n")
    table, _, told = replicated(
        snp_run, tmp_path, snp_sites(), study, "--combinations", tmp_path / "pairs.txt"
    )
    assert table["verdict"].tolist() == ["replicated", "significant"]
    assert "3 of 4 entries matched" in told

    second = pd.DataFrame(counts.T, columns=snp_sites()["id"]), study[1]
    assert gx.replicate(gx.load(snp_run), *second, combinations=[SNPS]).table["p"][0] == pytest.approx(
        table["p"][0]
    )
    for keywords, message in [
        ({"combinations": [("rs0", "x")]}, "not among"),
        ({"combinations": [SNPS], "top": 1}, "only one"),
    ]:
        with pytest.raises(gx.InputError, match=message):
            gx.replicate(gx.load(snp_run), *second, **keywords)


def test_features_in_memory_are_aligned_by_their_alleles(snp_run, tmp_path):
    counts, _ = snp_study(2)
    counts[0] = np.random.default_rng(0).binomial(2, 0.6, 1200)
    ill = diagnose(np.random.default_rng(1), 1.2 * (counts[0] - 1) * (counts[1] - 1))
    trait = gx.read_trait(write_trait(tmp_path / "ill.csv", ill)[1])
    features = gx.snp_features(gx.read_genotypes(write_vcf(tmp_path / "b.vcf", snp_sites(), counts)), trait)
    assert gx.replicate(gx.load(snp_run), features, trait).table["verdict"][0] == "replicated"


def test_the_second_cohorts_ancestry_cannot_fake_a_replication(snp_run, tmp_path):
    first, group, numbers, verdicts = gx.load(snp_run), np.arange(1500) % 2, np.arange(220), []
    sites = pd.DataFrame({"chrom": (numbers % 22 + 1).astype(str), "pos": 5_000_000 * (1 + numbers // 22)})
    sites = sites.assign(id=[f"rs{number}" for number in numbers], ref="A", alt="G")
    for seed in range(3):
        rng = np.random.default_rng(seed)
        frequencies = rng.uniform(0.15, 0.85, (220, 2))
        frequencies[:2] = [0.4, 0.4], [0.05, 0.75]
        counts = rng.binomial(2, frequencies[:, group])
        # rs0 acts one way in each group, and rs1 only marks the group.
        ill = diagnose(rng, 2.0 * (counts[0] - 1) * (group - 0.5))
        second = pd.DataFrame(counts.T, columns=sites["id"]), ill
        if seed == 1:
            genotypes = gx.read_genotypes(write_vcf(tmp_path / "b.vcf", sites, counts))
            second = genotypes, gx.read_trait(write_trait(tmp_path / "ill.csv", ill)[1])
        assert gx.replicate(first, *second, structure=False, top=1).table["verdict"][0] == "replicated"
        verdicts.append(gx.replicate(first, *second, top=1).table["verdict"][0])
    assert "replicated" not in verdicts
    assert "confounded" in verdicts


def test_a_time_to_an_event_and_a_continuous_exposure():
    def cohort(seed, sign=1, unit=1):
        rng = np.random.default_rng(seed)
        snps, score = rng.binomial(2, 0.3, (1200, 4)), rng.normal(size=1200)
        times = rng.exponential(np.exp(-0.5 * sign * snps[:, 1] * score))
        return snps, times.clip(max=1), {"event": (times < 1).astype(int), "exposure": unit * score}

    snps, times, columns = cohort(1)
    first = gx.scan(snps, times, n_permutations=0, folds=0, **columns)
    for (snps, times, columns), verdict, beta in [
        (cohort(2, unit=10), "replicated", 0.05),
        (cohort(3, -1), "opposite", -0.5),
        (cohort(1), "same-cohort", 0.5),
    ]:
        row = gx.replicate(first, snps, times, **columns).table.iloc[0]
        assert (row["verdict"], row["beta"]) == (verdict, pytest.approx(beta, abs=3 * row["se"]))


def test_a_pathway_under_several_limits_is_made_again_without_its_partner(tmp_path):
    def study(seed):
        counts, _ = gene_study(seed)
        carriers = counts.reshape(N_GENES, PER_GENE, -1).any(axis=1)
        return counts, diagnose(np.random.default_rng(seed), 2.0 * (carriers[0] & carriers[1:3].any(axis=0)))

    (tmp_path / "sets.gmt").write_text("WNT\t.\tG0\tG1\tG2\nOTHER\t.\tG5\tG6\n")
    options = ["--pathways", tmp_path / "sets.gmt", "--max-maf", "0.02,0.005", "--anchor", "G0"]
    run = first_run(tmp_path, "genes", gene_sites(), study(1), *options)
    counts, ill = study(2)
    table, variants, _ = replicated(run, tmp_path, gene_sites(), (counts, ill))
    carriers = counts.reshape(N_GENES, PER_GENE, -1).any(axis=1)
    assert table["verdict"][0] == "replicated"
    assert table["feature_2"][0].startswith("WNT")
    assert table["joint_carriers"][0] == (carriers[0] & carriers[1:3].any(axis=0)).sum()
    assert {name[:2] for name in variants["feature"]} == {"G0", "G1", "G2"}


def test_p_and_direction_are_calibrated_under_main_effects_alone(snp_run):
    cells, (counts, _) = rows_of(gx.load(snp_run).cells, SNPS), snp_study(2)
    rng, tests = np.random.default_rng(0), []
    for _ in range(150):
        ill = diagnose(rng, 0.5 * (counts[0] + counts[1] - 1)).astype(float)
        trait = Trait("ill", pd.RangeIndex(1200).astype(str), ill, BINARY, pd.DataFrame())
        codes, model = counts[:2].astype(np.int8), fit_null_model(trait)
        both = interaction_test(codes, model)
        own = {"product": both.p_product, "cells": both.p_cells, "shared": both.p}
        tests.append(retest(codes, cells, model) | own)
    tests = pd.DataFrame(tests)
    for name in ("product", "cells", "p"):
        assert kstest(tests[name], "uniform").pvalue > 0.01
    assert list(tests["p"]) == pytest.approx(list(tests["shared"]))
    assert (tests["p"] <= 0.05).mean() <= 0.08
    assert 0.4 <= (tests["direction"] == "same").mean() <= 0.6


def test_holm_matches_statsmodels():
    p = np.random.default_rng(0).random(12) ** 4
    assert holm(np.insert(p, 3, np.nan)) == pytest.approx(
        np.insert(multipletests(p, method="holm")[1], 3, np.nan), nan_ok=True
    )
