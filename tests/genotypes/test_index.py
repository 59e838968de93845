import shutil

import numpy as np
import pandas as pd
import pytest

from gxgscan.errors import InputError
from gxgscan.features.nearby import nearby_variants
from gxgscan.io.genotypes import plink, read_genotypes
from gxgscan.io.genotypes.store import save_variants
from gxgscan.qc import QcSettings
from tests.genotypes.helpers import record, run, snps_of, write_vcf

N_RECORDS = 1500
SELECTIONS = [
    {"regions": "1:3000000-3400000,2:70001,X"},
    {"regions": ["1:16386-16390", "2:9000000-9900000"], "exclude": ["rs1_400"]},
    {"extract": ["chr2:80000:A:G", "1:5000000:A:G", "1:7:A:G"]},
    {"extract": ["rs2_77", "rs1_300", "1:40000:A:G"]},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One cohort in each indexed format. A deletion crosses the edge of a bin, and one ID is used twice."""
    folder, rng = tmp_path_factory.mktemp("index"), np.random.default_rng(0)
    records = [
        record(rng.integers(3, size=400), 10_000 * at, chrom=chrom, name=f"rs{chrom}_{at}")
        for chrom, count in [("1", N_RECORDS // 2), ("2", N_RECORDS // 2 - 3), ("X", 2)]
        for at in range(1, count + 1)
    ]
    records.insert(1, record(rng.integers(3, size=400), 16_380, ref="A" * 12, alt="A", name="deletion"))
    records[5] = records[5].replace("rs1_5", "rs1_320")
    plain = write_vcf(folder / "plain.vcf", records)
    for name, kind, index in [("tbi.vcf.gz", "z", "-t"), ("csi.vcf.gz", "z", "-c"), ("a.bcf", "b", "-c")]:
        run("bcftools", "view", f"-O{kind}", "-o", folder / name, plain)
        run("bcftools", "index", index, folder / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gxgscan.io.genotypes.streams.BLOCK_BYTES", 100_000)
        save_variants(read_genotypes(plain, threads=1), folder / "a.gxg")
    return folder


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.variants, expected.variants)
    assert len(found)
    assert (found.codes == expected.codes).all()


@pytest.mark.parametrize("selection", SELECTIONS, ids=str)
@pytest.mark.parametrize("name", ["tbi.vcf.gz", "csi.vcf.gz", "a.bcf", "a.gxg"])
def test_an_index_reads_less_and_gives_the_same(folder, name, selection):
    found = snps_of(folder / name, **selection)
    assert_same(found, snps_of(folder / "plain.vcf", **selection))
    can_seek = "regions" in selection or (name != "a.gxg" and selection is not SELECTIONS[3])
    assert (found.counts["variants_read"] < N_RECORDS) == can_seek
    assert ("An index was used" in " ".join(found.counts["notes"])) == can_seek


@pytest.mark.parametrize(
    "selection", [{"regions": "2:60-70,3:1-420"}, {"extract": ["mog_3", "inf_120", "1:9:D:d"]}]
)
def test_a_bgenix_index_gives_the_same(public_data, tmp_path, selection):
    original = public_data / "other_tools/regenie/example_3chr.bgen"
    for suffix in (".bgen", ".sample"):
        shutil.copy(original.with_suffix(suffix), tmp_path)
    found, expected = snps_of(original, **selection), snps_of(tmp_path / original.name, **selection)
    assert_same(found, expected)
    assert found.counts["variants_read"] < expected.counts["variants_read"]


@pytest.mark.parametrize("fault", ["another file's", "cut", "empty"])
def test_an_index_that_does_not_fit_is_not_used(folder, tmp_path, fault):
    path, index = tmp_path / "a.vcf.gz", (folder / "tbi.vcf.gz.tbi").read_bytes()
    chosen = ["-t", "^1:1-2000000"] if fault == "another file's" else []
    run("bcftools", "view", "-Oz", "-o", path, *chosen, folder / "plain.vcf")
    (tmp_path / "a.vcf.gz.tbi").write_bytes({"cut": index[:200], "empty": b""}.get(fault, index))
    found = snps_of(path, **SELECTIONS[0])
    assert_same(found, snps_of(folder / "plain.vcf", **SELECTIONS[0]))
    assert "a.vcf.gz.tbi was not used" in " ".join(found.counts["notes"])


def test_ids_from_before_a_liftover_are_found(tmp_path):
    records = [record([0, 1, 2, 1] * 2000, 50_000 * at, name=f"1:{at}:A:G") for at in range(1, 200)]
    run("bcftools", "view", "-Oz", "-o", tmp_path / "a.vcf.gz", write_vcf(tmp_path / "a.vcf", records))
    run("bcftools", "index", tmp_path / "a.vcf.gz")
    assert snps_of(tmp_path / "a.vcf.gz", extract=["1:190:A:G"]).table["start"].tolist() == [9_500_000]


def test_regions_that_hold_nothing_are_refused_with_examples(folder):
    with pytest.raises(InputError, match=r"No entry of `regions`.*the genotypes have 1:10000"):
        snps_of(folder / "a.bcf", regions="7:1-100")


def test_a_bim_selects_by_its_ids_and_nearby_skips_plink_blocks(folder, tmp_path, monkeypatch):

    run("plink2", "--vcf", folder / "plain.vcf", "--chr", "1,2", "--make-bed", "--out", tmp_path / "a")
    (tmp_path / "few.bim").write_text("2\trs2_7\t0\t70000\tG\tA\n2\t.\t0\t80000\tG\tA\n")
    found = snps_of(tmp_path / "a.bed", extract=tmp_path / "few.bim")
    assert found.names == ["rs2_7", "rs2_8"]
    assert "--extract (few.bim): 2 of 2 entries matched variants." in found.counts["notes"]
    monkeypatch.setattr(plink, "_MOST_RECORDS_IN_A_BLOCK", 100)
    genotypes, region = (
        read_genotypes(tmp_path / "a.bed"),
        pd.DataFrame([["2", 70_000, 80_000]], columns=["chrom", "start", "end"]),
    )
    assert (nearby_variants(genotypes, QcSettings(), region, genotypes.samples).codes == found.codes).all()
