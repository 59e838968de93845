from pathlib import Path

import pandas as pd
import pytest

from gxgscan.errors import InputError, OutputError
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.genotypes.store import save_variants
from gxgscan.io.traits import read_trait
from gxgscan.qc import QcSettings
from tests.genotypes.helpers import codes_of, record, snps_of, variants_of, write_vcf


def test_the_minor_allele_and_qc_are_settled_anew_on_other_samples(tmp_path):
    lines = [
        record([2, 2, 2, 0, 1], 1),
        record([0, 0, 0, 1, 0], 2, status="LowQual"),
        record([2, 2, 2, 1, 1], 3),
    ]
    vcf = write_vcf(tmp_path / "a.vcf", lines)
    assert save_variants(read_genotypes(vcf), tmp_path / "a.gxg") == 3
    for qc in (QcSettings(), QcSettings(keep_filtered=True)):
        saved, direct = (variants_of(path, qc, keep=["s3", "s4"]) for path in (tmp_path / "a.gxg", vcf))
        pd.testing.assert_frame_equal(saved.table, direct.table)
        assert codes_of(saved) == codes_of(direct)
        assert saved.counts == direct.counts


def test_the_files_own_trait_is_saved_too(tmp_path):
    (tmp_path / "a.map").write_text("1 rs1 0 1\n")
    (tmp_path / "a.ped").write_text("f a 0 0 1 2 A C\nf b 0 0 2 1 A A\nf c 0 0 2 0 A A\n")
    save_variants(read_genotypes(tmp_path / "a"), tmp_path / "a.gxg")
    trait = read_trait(read_genotypes(tmp_path / "a.gxg"))
    assert (list(trait.samples), trait.values.tolist()) == (["a", "b"], [1, 0])


def test_a_file_of_rare_variants_refuses_a_job_that_needs_common_ones(cohort, tmp_path):
    vcf, saved = cohort.folder / "plain.vcf", tmp_path / "a.gxg"
    assert save_variants(read_genotypes(vcf), saved, max_maf=0.1) < len(cohort.truth) - 10
    pd.testing.assert_frame_equal(
        variants_of(saved, max_maf=0.08).table, variants_of(vcf, max_maf=0.08).table
    )
    with pytest.raises(InputError, match=r"only variants with a MAF below 0.1"):
        variants_of(saved, max_maf=0.2)
    with pytest.raises(InputError, match=r"only variants with a MAF below 0.1"):
        snps_of(saved)


def test_saving_never_loses_a_file(tmp_path):
    good = write_vcf(tmp_path / "good.vcf", [record([0, 1])])
    bad = write_vcf(tmp_path / "bad.vcf", [record([0, 1]), record("0/0 ?")])
    saved = tmp_path / "a.gxg"
    save_variants(read_genotypes(good), saved)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OutputError, match="force=True"):
        save_variants(read_genotypes(good), saved)
    with pytest.raises(InputError, match="is an input"):
        save_variants(read_genotypes(good), good, force=True)
    with pytest.raises(InputError, match=r"bad.vcf"):
        save_variants(read_genotypes(bad), saved, force=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_force_replaces_only_saved_variants_that_are_no_input(tmp_path):
    vcf, keep, other = write_vcf(tmp_path / "a.vcf", [record([0, 1])]), tmp_path / "k", tmp_path / "notes.gxg"
    keep.write_text("s0\ns1\n")
    other.write_text("mine")
    genotypes, notes = read_genotypes(vcf, keep=keep, chr="1-2"), []
    with pytest.raises(InputError, match="is an input"):
        save_variants(genotypes, keep, force=True)
    for path in (other, tmp_path):
        with pytest.raises(OutputError, match="not a file of variants saved by gxgscan"):
            save_variants(genotypes, path, force=True)
    assert (keep.read_text(), other.read_text()) == ("s0\ns1\n", "mine")
    save_variants(genotypes, tmp_path / "a.gxg")
    assert save_variants(genotypes, tmp_path / "a.gxg", force=True, on_note=notes.append) == 1
    assert notes == [
        "--keep (k): 2 of 2 entries matched samples.",
        "--chr: 1 of 2 entries matched chromosomes.",
    ]


def test_lost_calls_and_their_limits_are_saved(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record("0/1:5:PASS 0/1:50:q 0/1:50:. 0/0:50:.", fields="GT:DP:FT")])
    save_variants(read_genotypes(vcf, min_dp=10), tmp_path / "a.gxg")
    assert variants_of(tmp_path / "a.gxg", min_dp=10).counts == variants_of(vcf, min_dp=10).counts


def test_a_file_saved_by_version_0_1_is_still_read():
    """The file holds four invented records, and was written by `save_variants` of gxgscan 0.1.0."""
    found = variants_of(Path(__file__).with_name("version_0.1.gxg"), info_fields=["CADD"])
    assert list(found.samples) == list("abcd")
    assert codes_of(found) == [[1, 0, -1, 0], [0, 0, 1, -1], [1, 0, 0, 1]]
    assert found.table[["variant", "chrom", "minor_allele", "maf"]].to_numpy().tolist() == [
        ["rs1", "1", "G", 1 / 6],
        ["rs3", "2", "G", 1 / 6],
        ["rs4", "X", "C", 2 / 6],
    ]
    assert found.table["CADD"][:2].tolist() == ["20", "3"]
    assert found.annotations[["gene", "impact"]].to_numpy().tolist() == [["G1", "HIGH"], ["G2", "MODIFIER"]]
    assert (found.counts["half_calls"], found.counts["variants_dropped"]) == (1, {"failed FILTER": 1})
