import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from bgen import BgenWriter

from gxgscan.errors import InputError
from gxgscan.features.snps import snp_features
from gxgscan.io.genotypes import plink, read_genotypes
from gxgscan.io.traits import read_trait
from gxgscan.qc import QcSettings, match_samples
from tests.genotypes.helpers import (
    as_bcf,
    codes_of,
    decoded,
    record,
    run,
    snps_of,
    trait_for,
    variants_of,
    write_vcf,
)

WITH_REF = [
    *("plain.vcf", "packed.vcf.gz", "binary.bcf", "unpacked.bcf", "split.vcf"),
    *("chr1.vcf.gz chr2.vcf.gz chrX.vcf.gz", "two.pgen", "one.bed", "last.bgen", "first.bgen", "old.bgen"),
    *("saved.gxg", "saved_bed.gxg"),
]
WITHOUT_REF = ["text.ped", "minor_first.bed"]


def paths(cohort, names):
    return [cohort.folder / name for name in names.split()]


@pytest.mark.parametrize("names", WITH_REF + WITHOUT_REF)
def test_every_format_gives_the_true_features(cohort, names):
    features = snps_of(paths(cohort, names))
    table = features.variants
    places = zip(table["chrom"], table["pos"], table["minor_allele"], strict=True)
    assert list(features.samples) == cohort.samples
    assert (
        dict(zip(places, zip(features.codes.tolist(), table["maf"], strict=True), strict=True))
        == cohort.truth
    )


@pytest.mark.parametrize("names", WITH_REF)
def test_formats_that_know_ref_agree_on_names_and_qc(cohort, names):
    qc = QcSettings.for_genes(hwe=0.2)
    expected = variants_of(cohort.folder / "plain.vcf", qc, max_maf=0.1)
    found = variants_of(paths(cohort, names), qc, max_maf=0.1)
    assert len(expected.counts["variants_dropped"]) >= 3
    is_provisional = names.endswith(("bed", "bgen", "bed.gxg"))
    pd.testing.assert_frame_equal(found.table, expected.table.assign(ref_provisional=is_provisional))
    pd.testing.assert_frame_equal(found.excluded, expected.excluded)
    assert codes_of(found) == codes_of(expected)


@pytest.mark.parametrize("name", ["plain.vcf", "packed.vcf.gz", "two.pgen", "one.bed"])
@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_and_threads_change_nothing(cohort, monkeypatch, name, threads):
    expected = variants_of(cohort.folder / name)
    monkeypatch.setattr("gxgscan.io.genotypes.streams.BLOCK_BYTES", 211)
    monkeypatch.setattr(plink, "_MOST_RECORDS_IN_A_BLOCK", 7)
    found = variants_of(cohort.folder / name, threads=threads)
    pd.testing.assert_frame_equal(found.table, expected.table)
    assert codes_of(found) == codes_of(expected)


@pytest.mark.parametrize(
    ("given", "main"),
    [
        *((name, "one.bed") for name in ("one", "one.bim", "one.fam", "one.bed one.bim one.fam")),
        *((name, "two.pgen") for name in ("two", "two.pvar", "two.psam")),
        *(("text", "text.ped"), ("text.map", "text.ped"), ("last.sample", "last.bgen")),
    ],
)
def test_a_file_set_opens_by_its_prefix_or_any_member(cohort, given, main):
    assert [source.paths[0].name for source in read_genotypes(paths(cohort, given)).sources] == [main]


@pytest.mark.parametrize("name", ["plain.vcf", "packed.vcf.gz", "binary.bcf", "saved.gxg"])
def test_content_outranks_the_name(cohort, tmp_path, name):
    shutil.copy(cohort.folder / name, tmp_path / "data.txt")
    assert len(snps_of(tmp_path / "data.txt")) == len(cohort.truth)


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n2\t", b"\n\n2\t") + b"\n\n",
        lambda data: (
            data.replace(b"\n1\t", b"\nchr1\t").replace(b"\n2\t", b"\n02\t").replace(b"\nX\t", b"\nchrx\t")
        ),
        lambda data: data.replace(b"0\n", b"0\t\n"),
        lambda data: data.replace(b"/", b"|"),
        gzip.compress,
    ],
)
def test_a_vcf_saved_another_way_reads_the_same(cohort, tmp_path, resave):
    (tmp_path / "a.vcf").write_bytes(resave((cohort.folder / "plain.vcf").read_bytes()))
    expected, found = variants_of(cohort.folder / "plain.vcf"), variants_of(tmp_path / "a.vcf")
    pd.testing.assert_frame_equal(found.table, expected.table)
    assert codes_of(found) == codes_of(expected)


def test_several_files_are_joined_by_sample_id(tmp_path):
    first = write_vcf(tmp_path / "a.vcf", [record([1, 0, 0], 1)], samples=["a", "b", "c"])
    second = write_vcf(tmp_path / "b.vcf", [record([1, 0, -1], 2)], samples=["c", "a", "b"])
    assert codes_of(variants_of([first, second])) == [[1, 0, 0], [0, -1, 1]]

    fewer = write_vcf(tmp_path / "c.vcf", [record([1, 0], 3)], samples=["b", "a"])
    with pytest.raises(InputError, match=r"same samples.* such as c"):
        read_genotypes([first, fewer])
    assert codes_of(variants_of([first, fewer], keep=["a", "b"])) == [[1, 0], [0, 1]]


def test_a_ped_gives_its_trait_and_takes_any_allele_names(tmp_path):
    (tmp_path / "a.map").write_text("1 rs1 0 1e+05\n1 rs2 0 -5\n1 rs3 0 7\n")
    (tmp_path / "a.ped").write_text(
        "f a 0 0 1 2 AT AT 1 2 C C\nf b 0 0 2 1 A AT 1 1 0 0\n"
        "f c 0 0 2 1 AT AT 1 1 T C\nf d 0 0 2 -9 A A 1 1 C C\n"
    )
    genotypes = read_genotypes(tmp_path / "a")
    features = snp_features(genotypes, read_trait(genotypes))
    assert features.codes.tolist() == [[0, 1, 0], [0, -1, 1]]
    assert features.variants[["pos", "minor_allele"]].to_numpy().tolist() == [[100000, "A"], [7, "T"]]

    (tmp_path / "a.ped").write_text("f a 0 0 1 2 AA AA CC\nf b 0 0 2 1 AG AA CC\nf c 0 0 2 1 AT AA CC\n")
    with pytest.raises(InputError, match="line 3: variant rs1 has a third allele"):
        read_genotypes(tmp_path / "a")


def test_a_table_keeps_its_codes_and_its_covariates_are_no_snps(tmp_path):
    (tmp_path / "a.tsv").write_text("A\tB\tdrinks\tClass\n2\t0\t1\t1\n2\t1\t0\t0\n1\tNA\t1\t0\n2\t2\t0\t1\n")
    genotypes = read_genotypes(tmp_path / "a.tsv")
    features = snp_features(genotypes, read_trait(genotypes, covariates=["drinks"]))
    assert features.names == ["A", "B"]
    assert features.codes.tolist() == [[2, 2, 1, 2], [0, 1, -1, 2]]
    assert features.table[["chrom", "start"]].isna().all(axis=None)


def test_a_raw_export_gives_the_features_of_its_source(cohort, tmp_path):
    arguments = ["--chr", "1", "--max-alleles", "2", "--export", "A", "include-alt", "--out", tmp_path / "a"]
    run("plink2", "--pfile", cohort.folder / "two", *arguments)
    found, expected = snps_of(tmp_path / "a.raw"), snps_of(cohort.folder / "two")
    rows = [expected.names.index(name) for name in found.names]
    assert len(rows) > 20
    assert found.codes.tolist() == expected.codes[rows].tolist()


@pytest.mark.parametrize("phased", [False, True])
def test_bgen_with_three_alleles_and_mixed_ploidy(tmp_path, phased):
    nan = np.nan
    # The calls are 0/1, 1/2, 2/2, haploid 2 and missing.
    haplotypes = [[1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, 1], [0, 0, 1, 0, 0, 1], [0, 0, 1, nan, nan, nan]]
    genotypes = [[0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 1], [0, 0, 1, nan, nan, nan]]
    probabilities = np.array([*(haplotypes if phased else genotypes), [nan] * 6])
    with BgenWriter(tmp_path / "a.bgen", 5, samples=list("abcde")) as out:
        ploidy = np.array([2, 2, 2, 1, 2], dtype=np.uint8)
        out.add_variant("v", "rs1", "1", 9, ["A", "C", "G"], probabilities, ploidy=ploidy, phased=phased)
    sites, codes = decoded(tmp_path / "a.bgen", bgen_ref="first")
    assert (sites["alt"].tolist(), codes.tolist()) == (["C", "G"], [[1, 1, 0, 0, -1], [0, 1, 2, 1, -1]])
    sites, codes = decoded(tmp_path / "a.bgen", bgen_ref="last")
    assert (sites["alt"].tolist(), codes.tolist()) == (["A", "C"], [[1, 0, 0, 0, -1], [1, 1, 0, 0, -1]])


def test_dosages_give_the_same_calls_in_vcf_pgen_and_bgen(tmp_path):
    dosages = "0 0.05 0.12 0.45 0.88 0.92 1 1.08 1.3 1.95 2 ."
    vcf = write_vcf(tmp_path / "a.vcf", [record(dosages, fields="DS")])
    run("plink2", "--vcf", vcf, "dosage=DS", "--make-pgen", "--export", "bgen-1.2", "--out", tmp_path / "a")
    rows = "".join(f"s{i}\t{dosage}\n" for i, dosage in enumerate(dosages.split()))
    (tmp_path / "a.tsv").write_text(f"IID\trs1\n{rows}")
    for options, expected, lost in [
        ({}, [0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2, -1], 0),
        ({"hard_call_threshold": 0.1}, [0, 0, -1, -1, -1, 1, 1, 1, -1, 2, 2, -1], 4),
        ({"hard_call_threshold": 0.2}, [0, 0, 0, -1, 1, 1, 1, 1, -1, 2, 2, -1], 2),
    ]:
        for name in ("a.vcf", "a.pgen", "a.bgen", "a.tsv"):
            found = variants_of(tmp_path / name, bgen_ref="last", **options)
            assert codes_of(found) == [expected]
            assert (found.counts["uncertain_calls"], found.counts["missing_calls"]) == (lost, lost + 1)
            assert any(note.endswith(f"threshold): {lost}.") for note in found.counts["notes"]) == (lost > 0)


def test_bgen_1_1_probabilities_that_do_not_sum_to_one_are_read_as_by_plink2(tmp_path):
    rows = [[0.02, 0.01, 0.01], [0, 0, 0], [0.5, 0, 0], [0, 0.9, 0], [0, 0, 0.95], [0.85, 0, 0], [0, 0.5, 0]]
    with BgenWriter(tmp_path / "a.bgen", 7, samples=list("abcdefg"), layout=1, compression="zlib") as out:
        out.add_variant("v", "rs1", "1", 5, ["A", "C"], np.array(rows))
    run("plink2", "--bgen", "a.bgen", "ref-first", "--make-bed", "--out", "b", cwd=tmp_path)
    found = decoded(tmp_path / "a.bgen", bgen_ref="first")[1].tolist()
    assert found == decoded(tmp_path / "b.bed")[1].tolist() == [[-1, -1, 0, 1, 2, 0, 1]]


def test_a_compressed_pvar_is_read(cohort, tmp_path):
    run("plink2", "--pfile", cohort.folder / "two", "--make-pgen", "vzs", "--out", tmp_path / "a")
    for name in ("a", "a.pvar.zst"):
        assert variants_of(tmp_path / name).table.equals(variants_of(cohort.folder / "two").table)


@pytest.mark.parametrize("gap", ["\t", " "])
def test_a_pvar_and_psam_may_have_comments_and_extra_fields(cohort, tmp_path, gap):
    shutil.copy(cohort.folder / "two.pgen", tmp_path)
    for name in ("two.pvar", "two.psam"):
        lines = (cohort.folder / name).read_text().replace("\t", gap).splitlines()
        lines = [line if line.startswith("#") else f"{line}{gap}extra" for line in lines]
        (tmp_path / name).write_text("\n".join(["# made by hand", *lines, ""]))
    assert variants_of(tmp_path / "two").table.equals(variants_of(cohort.folder / "two").table)


def test_ref_is_provisional_wherever_plink_says_so(cohort, tmp_path):
    for options in (["--make-pgen"], ["--export", "vcf"]):
        run("plink2", "--bfile", cohort.folder / "one", *options, "--out", tmp_path / "a")
    for path in (
        tmp_path / "a.pgen",
        tmp_path / "a.vcf",
        as_bcf(tmp_path / "a.vcf"),
        cohort.folder / "text.ped",
    ):
        assert variants_of(path).table["ref_provisional"].all()
    assert not variants_of(cohort.folder / "last.bgen", bgen_ref="last").table["ref_provisional"].any()


def test_iids_need_be_unique_only_within_a_family(tmp_path):
    (tmp_path / "a.map").write_text("1 rs1 0 1\n")
    (tmp_path / "a.ped").write_text("f 1 0 0 1 2 A C\nf 2 0 0 2 1 A A\ng 1 0 0 2 1 A A\ng 2 0 0 2 2 A A\n")
    (tmp_path / "gone.txt").write_text("g 2\n")
    (tmp_path / "y.txt").write_text("FID IID y\ng 1 2.5\nf 2 1.5\n")
    genotypes = read_genotypes(tmp_path / "a", remove=tmp_path / "gone.txt")
    assert list(genotypes.samples) == ["f_1", "f_2", "g_1"]
    assert list(
        match_samples(genotypes, read_trait(tmp_path / "y.txt", case="2.5"), QcSettings(), None).trait.values
    ) == [0, 1]


@pytest.mark.parametrize("ids", ["ID_1 ID_2 missing", "ID"])
def test_the_types_of_an_oxford_sample_file_decide_the_trait(cohort, tmp_path, ids):
    width = len(ids.split())
    rows = [
        f"{' '.join([name, name, '0'][:width])} {40 + i} {i % 3} {i % 2}"
        for i, name in enumerate(cohort.samples)
    ]
    (tmp_path / "a.sample").write_text(
        "\n".join([f"{ids} age centre disease", "0 " * width + "C D B", *rows, ""])
    )
    trait = read_trait(read_genotypes(cohort.folder / "last.bgen", sample=tmp_path / "a.sample"))
    assert (trait.name, list(trait.samples)) == ("disease", cohort.samples)


def test_files_that_cannot_be_used_name_the_cause(cohort, tmp_path):
    shutil.copy(cohort.folder / "one.bed", tmp_path)
    (tmp_path / "empty.vcf").touch()
    write_vcf(tmp_path / "twice.vcf", [record([0, 1])], samples=["a", "a"])
    write_vcf(tmp_path / "header.vcf", [], samples=["a", "b"])
    for name, cause in [
        ("absent.vcf", "does not exist"),
        ("one.bed", "one.bim beside it"),
        ("empty.vcf", "empty"),
        ("twice.vcf", "same ID for several samples: a"),
        ("header.vcf", "holds no variants"),
        (".", "folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            variants_of(tmp_path / name)


def test_a_fam_and_bim_edited_by_hand_read_the_same(cohort, tmp_path):
    shutil.copy(cohort.folder / "one.bed", tmp_path)
    fam, bim = ((cohort.folder / name).read_text() for name in ("one.fam", "one.bim"))
    (tmp_path / "one.fam").write_text(
        f"fid iid pat mat sex status\n\n{fam.strip()}", "utf-8-sig", newline="\r\n"
    )
    (tmp_path / "one.bim").write_text(bim.replace("\tT\t", "\tT,TT\t").replace("\t", "  ").strip())
    found, expected = snps_of(tmp_path / "one"), snps_of(cohort.folder / "one")
    assert list(found.samples) == cohort.samples
    assert found.codes.tolist() == expected.codes.tolist()


def test_a_sample_file_in_another_order_than_its_bgen_is_refused(cohort, tmp_path):
    lines = (cohort.folder / "last.sample").read_text().splitlines(keepends=True)
    (tmp_path / "a.sample").write_text("".join(lines[:2] + lines[:1:-1]))
    with pytest.raises(InputError, match="another order"):
        read_genotypes(cohort.folder / "last.bgen", sample=tmp_path / "a.sample")


@pytest.mark.parametrize("name", ["packed.vcf.gz", "binary.bcf", "one.bed", "last.bgen", "saved.gxg"])
def test_progress_rises_to_one(cohort, name):
    genotypes, shares = read_genotypes(cohort.folder / name), []
    snp_features(genotypes, trait_for(genotypes), progress=lambda _, share: shares.append(share))
    assert 0 < shares[0] <= shares[-1] == 1
