from fractions import Fraction
from math import factorial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import gxgscan as gx
from gxgscan.errors import InputError
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.genotypes.calls import Calls, codes_from_bits, from_dense, new_sites
from gxgscan.io.traits import read_trait, trait_from_values
from gxgscan.qc import QcSettings, quality_control
from gxgscan.qc.exact_tests import fisher_p, hardy_weinberg_p
from gxgscan.qc.filters import filter_by_counts, filter_by_trait
from gxgscan.qc.ploidy import Sexes
from gxgscan.qc.variants import NoVariantsError, decode_variants
from tests.genotypes.helpers import codes_of, reasons_of, record, snps_of, variants_of, write_vcf
from tests.structure.cohorts import write_plink


def test_hardy_weinberg_equals_the_reference_and_plink(reference):
    table = pd.read_csv(reference / "plink/hwe_expected.tsv", sep="\t")
    for row in table.itertuples():
        found = [hardy_weinberg_p(row.hom1, row.het, row.hom2, midp) for midp in (False, True)]
        assert found == pytest.approx([row.p_exact, row.midp_exact], rel=1e-9, abs=0)
        assert found == pytest.approx([row.p_plink, row.midp_plink], rel=1e-3, abs=0)


@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 60))
def test_hardy_weinberg_equals_exact_arithmetic(hom1, het, hom2):
    first, second = 2 * hom1 + het, 2 * hom2 + het
    weights = {
        hets: Fraction(
            2**hets, factorial(hets) * factorial((first - hets) // 2) * factorial((second - hets) // 2)
        )
        for hets in range(het % 2, min(first, second) + 1, 2)
    }
    expected = sum(each for each in weights.values() if each <= weights[het]) / sum(weights.values())
    assert hardy_weinberg_p(hom1, het, hom2) == pytest.approx(float(expected), rel=1e-9, abs=0)


@given(st.lists(st.integers(0, 300), min_size=4, max_size=4))
def test_fisher_equals_scipy(cells):
    a, b, c, d = cells
    expected = stats.fisher_exact([[a, b], [c, d]]).pvalue
    assert fisher_p(a, a + b, c, c + d) == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("form", [np.asarray, from_dense])
@pytest.mark.parametrize("n_samples", [1, 64, 77])
def test_dense_and_sparse_blocks_count_and_swap_as_plain_loops_do(form, n_samples):
    rng = np.random.default_rng(n_samples)
    codes, names = rng.integers(-1, 3, (9, n_samples), np.int8), ["."] * 9
    calls = Calls(new_sites(["1"] * 9, np.arange(9), names, (names, names)), form(codes))
    for among in (np.ones(n_samples, bool), rng.random(n_samples) < 0.5, rng.random(codes.shape) < 0.5):
        expected = [((codes == code) & among).sum(axis=1) for code in (-1, 1, 2)]
        assert np.array_equal(calls.tally(among), expected)
    which = rng.random(9) < 0.5
    swapped = np.where(which[:, None] & (codes >= 0), 2 - codes, codes)
    assert np.array_equal(codes_from_bits(calls.swapped(which).bits, n_samples), swapped)


def kept_by(qc, codes, values):
    """Which rows of `codes` pass QC, without the cost of a file."""
    names = ["."] * len(codes)
    sites = new_sites(["1"] * len(codes), np.arange(len(codes)), names, (names, names))
    sexes = Sexes(*np.zeros((2, len(values)), dtype=bool))
    calls = Calls(sites, from_dense(codes.astype(np.int8))).counting_minor()
    filter_by_counts(calls, sexes, qc, max_maf=None, as_snps=False)
    return filter_by_trait(calls, sexes, trait_from_values(values), qc) == ""


@pytest.mark.parametrize(
    ("qc", "binary"),
    [
        (QcSettings(hwe=0.05), True),
        (QcSettings(test_missing=0.05), True),
        (QcSettings(test_missing=0.05), False),
    ],
)
def test_the_tests_drop_good_variants_at_their_stated_rate(qc, binary):
    rng = np.random.default_rng(1)
    codes = np.where(rng.random((2000, 1000)) < 0.1, -1, rng.binomial(2, 0.3, (2000, 1000)))
    values = np.arange(1000) % 2 if binary else rng.exponential(size=1000)
    assert 0.025 < 1 - kept_by(qc, codes, values).mean() < 0.065


def test_a_batch_of_poorly_called_cases_gives_no_false_hits():
    """A missing call counts as no variant, so without the filter these genes would look protective."""
    rng, n_samples, genes, size = np.random.default_rng(2), 40_000, 12, 60
    values = (np.arange(n_samples) < 4000).astype(int)
    codes = (rng.random((genes * size, n_samples), dtype=np.float32) < 0.008).astype(np.int8)
    # In three quarters of each gene the batch loses a share of its calls, from hardly any to all.
    losses = np.where(np.arange(len(codes)) % 4, rng.random(len(codes)), 0)
    codes[:, :1800][rng.random((len(codes), 1800)) < losses[:, None]] = -1

    def gene_z(qc):
        kept = kept_by(qc, codes, values)
        carriers = ((codes > 0) & kept[:, None]).reshape(genes, size, -1).any(axis=1)
        return np.array([np.corrcoef(gene, values)[0, 1] for gene in carriers]) * np.sqrt(n_samples)

    assert gene_z(QcSettings.for_genes(test_missing=0)).mean() < -4
    z = gene_z(QcSettings.for_genes())
    assert abs(z.mean()) < 0.7
    assert np.abs(z).max() < stats.norm.isf(0.025 / genes)


def test_missing_calls_that_follow_a_quantitative_trait_are_found():
    codes = np.zeros((2, 1000), dtype=np.int8)
    codes[:, 500], codes[0, :30], codes[1, ::33] = 1, -1, -1
    assert kept_by(QcSettings.for_genes(), codes, np.arange(1000) / 7).tolist() == [False, True]


@pytest.fixture
def vcf(tmp_path):
    """200 samples, of whom every second is a case."""

    def calls(**copies):
        row = np.zeros(200, dtype=int)
        for name, where in copies.items():
            row[where] = {"het": 1, "hom": 2, "lost": -1}[name]
        return row.tolist()

    rows = {
        "good": calls(het=[0, 1]),
        "filtered": calls(het=[0]),
        "constant": calls(),
        "all_het": calls(het=slice(None)),
        "five_percent": calls(het=[0], lost=slice(10, 20)),
        "poorly_called": calls(het=[0], lost=slice(10, 21)),
        "homs_in_controls": calls(hom=slice(0, 20, 2)),
        "homs_in_cases": calls(hom=slice(1, 20, 2)),
    }
    lines = [
        record(row, pos, name=name, status="LowQual" if name == "filtered" else "PASS")
        for pos, (name, row) in enumerate(rows.items(), 1)
    ]
    return write_vcf(tmp_path / "a.vcf", lines)


def test_gene_qc_accounts_for_every_variant(vcf):
    found = variants_of(vcf, QcSettings.for_genes(), max_maf=0.1)
    assert found.table["variant"].tolist() == ["good", "five_percent", "homs_in_cases"]
    assert reasons_of(found) == {
        "filtered": "failed FILTER",
        "constant": "constant",
        "all_het": "MAF of 0.1 or more (--max-maf)",
        "poorly_called": "over 5% of calls missing (--geno)",
        "homs_in_controls": "Hardy-Weinberg p below 1e-06 (--hwe)",
    }
    assert (found.counts["variants_read"], found.counts["variants_kept"]) == (8, 3)
    assert found.counts["variants_dropped"] == dict.fromkeys(reasons_of(found).values(), 1)


@pytest.mark.parametrize(
    ("changes", "also_dropped"),
    [
        ({}, {"filtered"}),
        ({"keep_filtered": True}, set()),
        ({"maf": 0.005}, {"filtered", "five_percent", "poorly_called"}),
        ({"mac": 3}, {"filtered", "good", "five_percent", "poorly_called"}),
        ({"geno": 0}, {"filtered", "five_percent", "poorly_called"}),
    ],
)
def test_snps_drop_only_constant_and_failed_records_unless_asked(vcf, changes, also_dropped):
    assert set(reasons_of(snps_of(vcf, QcSettings.for_snps(**changes)))) == {
        "constant",
        "all_het",
        *also_dropped,
    }


def test_the_frequency_limit_is_strict_and_nothing_left_is_an_error(vcf):
    assert "good" not in variants_of(vcf, max_maf=0.005).table["variant"].tolist()
    with pytest.raises(
        NoVariantsError, match=r"None of the 8 variants .* 6 MAF of 0.001 or more \(`max_maf`\)"
    ):
        variants_of(vcf, max_maf=0.001)


def test_two_traits_share_one_decoding(vcf):
    genotypes, qc = read_genotypes(vcf), QcSettings.for_genes()
    traits = [trait_from_values((np.arange(200) + shift) % 2, samples=genotypes.samples) for shift in (0, 1)]

    def passing(calls, sexes):
        return [
            calls.sites["id"][filter_by_trait(calls, sexes, trait, qc) == ""].tolist() for trait in traits
        ]

    (shared,), _ = decode_variants(genotypes, genotypes.samples, passing, qc=qc, max_maf=0.1)
    assert shared == [["good", "five_percent", name] for name in ("homs_in_cases", "homs_in_controls")]


def test_mind_drops_poorly_called_samples(vcf):
    found = variants_of(vcf, QcSettings(mind=0.2))
    assert found.excluded.query("kind == 'sample'")["id"].tolist() == [f"s{i}" for i in range(10, 20)]
    assert found.minor_counts.shape[1] == len(found.samples) == 190


@pytest.mark.parametrize("changes", [{"geno": 5}, {"maf": 0.6}, {"hwe": float("nan")}, {"mac": -1}])
def test_a_threshold_out_of_range_is_refused(changes):
    with pytest.raises(InputError, match=f"`{next(iter(changes))}` must"):
        QcSettings(**changes)


def test_absent_and_shared_ids_never_merge_variants(tmp_path):
    lines = [
        *(record([1, 0, 0], 1), record([0, 1, 0], 2, name="rs1"), record([0, 0, 1], 3, name="rs1")),
        *(
            record([1, 1, 0], 4, name="rs2"),
            record([1, 0, 0], 5, alt="<DEL>"),
            record([0, 1, 0], 5, alt="<DEL>"),
        ),
    ]
    found = snps_of(write_vcf(tmp_path / "a.vcf", lines))
    assert found.names == ["1:1:A:G", "1:2:A:G", "1:3:A:G", "rs2", "1:5:A:<DEL>", "1:5:A:<DEL>#2"]


def test_a_record_in_two_overlapping_files_counts_once(tmp_path):
    lines = [record([1, 0, 0], 1), record([0, 1, 0], 2), record([0, 0, 1], 3)]
    paths = [write_vcf(tmp_path / "a.vcf", lines[:2]), write_vcf(tmp_path / "b.vcf", lines[1:])]
    assert codes_of(variants_of(paths)) == snps_of(paths).codes.tolist() == np.eye(3).tolist()
    assert reasons_of(variants_of(paths)) == {"1:2:A:G#2": "repeats an earlier record"}


def test_samples_are_matched_by_id_and_every_drop_has_a_reason(tmp_path):
    vcf = write_vcf(
        tmp_path / "a.vcf", [record([1, 0, 0, 2, 2, 2])], samples=["007", "b", "c", "7", "e", "f"]
    )
    (tmp_path / "people.tsv").write_text("IID\ty\nc\t0\nz\t1\nb\t1\ne\tNA\n007\t0\nf\t1\n")
    found = quality_control(
        read_genotypes(vcf, remove=["f"]), read_trait(tmp_path / "people.tsv"), QcSettings()
    )
    assert (list(found.samples), codes_of(found)) == (["007", "b", "c"], [[1, 0, 0]])
    assert found.table["maf"].tolist() == [1 / 6]
    reasons = reasons_of(found)
    assert reasons.pop("e") not in reasons.values()
    assert reasons == {"z": "no genotypes", "7": "not in the trait table", "f": "in --remove"}
    assert (found.counts["genotype_samples"], found.counts["samples_matched"]) == (6, 3)


@pytest.mark.parametrize(
    ("in_genotypes", "in_trait", "cause"),
    [
        ("f_a f_b", "a b", "genotypes' IDs look like FID_IID"),
        ("a b", "a_a b_b", "trait's IDs look like FID_IID"),
        ("007 008", "7 8", "leading zeros"),
        ("a b", "A B", "letter case"),
        ("a b", "c d", "never by row"),
    ],
)
def test_no_match_shows_both_sides_and_the_likely_cause(tmp_path, in_genotypes, in_trait, cause):
    genotypes = read_genotypes(write_vcf(tmp_path / "a.vcf", [record([0, 1])], samples=in_genotypes.split()))
    shown = ".*".join([*in_genotypes.split(), *in_trait.split(), cause])
    with pytest.raises(InputError, match=shown):
        quality_control(genotypes, trait_from_values([0, 1], samples=in_trait.split()), QcSettings())


@pytest.mark.parametrize(
    ("calls", "advice"),
    [([1] + [0] * 49, "Only 50 samples .* already a MAF of 0.01"), ([2] + [0] * 50, "Loosen the option")],
)
def test_a_cohort_too_small_for_any_rare_variant_is_told_so(tmp_path, calls, advice):
    with pytest.raises(InputError, match=advice):
        variants_of(write_vcf(tmp_path / "a.vcf", [record(calls)]), max_maf=0.01)


def test_a_bad_plate_and_unequal_capture_show_in_the_table_of_variants(tmp_path):
    calls = np.random.default_rng(1).binomial(2, 0.3, (600, 3)).astype(np.int8)
    is_case = np.arange(600) < 300
    calls[:96, 1], calls[:30, 2] = 2, -1
    genotypes = gx.read_genotypes(write_plink(tmp_path / "c.bed", calls, 1 + is_case))
    table = gx.snp_features(genotypes, gx.read_trait(genotypes, "PHENO1")).variants
    for column, members in [("p_hwe_cases", is_case), ("p_hwe", ~is_case)]:
        expected = [hardy_weinberg_p(*np.bincount(each[each >= 0])) for each in calls[members].T]
        assert table[column].tolist() == pytest.approx(expected, abs=0)
    assert (table["p_hwe_cases"] < 1e-6).tolist() == [False, True, False]
    assert table[["call_rate_cases", "call_rate_controls"]].to_numpy().tolist() == [[1, 1], [1, 1], [0.9, 1]]
