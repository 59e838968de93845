"""A damaged file gives an error or the intact result, as far as its format can show the damage."""

import shutil

import numpy as np
import pytest

from gxgscan.errors import InputError
from gxgscan.io.genotypes import read_genotypes
from tests.genotypes.helpers import decoded, record, run, write_vcf

CHECKSUMMED = ["packed.vcf.gz", "binary.bcf", "saved.gxg"]
BARE = ["plain.vcf", "unpacked.bcf", "one.bed", "one.bim", "one.fam", "two.pgen", "two.pvar", "two.psam"]
BARE += ["text.ped", "text.map", "last.bgen", "first.bgen", "last.sample"]
TRIES = 25


def read_damaged(cohort, folder, name, damage):
    """The intact calls, then for each damaged copy that gave no error: its bytes and its calls."""
    for member in cohort.folder.glob(f"{name.split('.')[0]}.*"):
        shutil.copy(member, folder)
    path, rng = folder / name, np.random.default_rng(5)
    whole, intact, results = path.read_bytes(), decoded(path)[1], []
    for _ in range(TRIES):
        path.write_bytes(content := damage(whole, rng))
        try:
            results.append((content, decoded(path)[1]))
        except InputError as error:
            assert name.split(".")[0] in str(error)  # noqa: PT017
    return intact, results


def truncate(whole, rng):
    return whole[: rng.integers(len(whole))]


def corrupt(whole, rng):
    at = rng.integers(len(whole))
    return whole[:at] + bytes([whole[at] ^ int(rng.integers(1, 256))]) + whole[at + 1 :]


@pytest.mark.parametrize("name", CHECKSUMMED + BARE)
def test_truncation_is_an_error_unless_text_is_cut_between_records(cohort, tmp_path, name):
    intact, results = read_damaged(cohort, tmp_path, name, truncate)
    whole = (cohort.folder / name).read_bytes()
    for content, codes in results:
        between_records = name in ("plain.vcf", "text.ped") and b"\n" in whole[len(content) - 1 :][:2]
        assert between_records or np.array_equal(codes, intact)


@pytest.mark.parametrize("name", CHECKSUMMED + BARE)
def test_corruption_never_gives_fewer_samples_or_variants(cohort, tmp_path, name):
    intact, results = read_damaged(cohort, tmp_path, name, corrupt)
    for _, codes in results:
        assert codes.shape == intact.shape
        assert name in BARE or np.array_equal(codes, intact)


@pytest.mark.parametrize("kind", ["z", "b"])
def test_bgzip_cut_between_blocks_is_an_error(tmp_path, kind):
    vcf = write_vcf(tmp_path / "a.vcf", [record([0, 1] * 200, pos) for pos in range(1, 300)])
    run("bcftools", "view", f"-O{kind}", "-o", tmp_path / "a", vcf)
    whole = (tmp_path / "a").read_bytes()
    second_block = whole.index(whole[:16], 1)
    (tmp_path / "a").write_bytes(whole[: whole.index(whole[:16], second_block + 1)])
    with pytest.raises(InputError, match="end-of-file marker"):
        read_genotypes(tmp_path / "a")


@pytest.mark.parametrize("system", [255, 3], ids=["same header", "another writer"])
def test_a_bgzip_block_whose_length_takes_in_the_next_is_an_error(tmp_path, system):
    vcf = write_vcf(tmp_path / "a.vcf", [record([0, 1] * 200, pos) for pos in range(1, 300)])
    run("bcftools", "view", "-Oz", "-o", tmp_path / "a", vcf)
    whole = bytearray((tmp_path / "a").read_bytes())
    start, following, end = [at for at in range(len(whole)) if whole.startswith(whole[:16], at)][2:5]
    whole[following + 9] = system
    whole[start + 16 : start + 18] = (end - start - 1).to_bytes(2, "little")
    (tmp_path / "a").write_bytes(whole)
    with pytest.raises(InputError, match="stated length"):
        decoded(tmp_path / "a")


def test_a_fam_that_lost_a_line_is_an_error_though_the_bed_size_still_fits(cohort, tmp_path):
    run(
        "plink2",
        "--bfile",
        cohort.folder / "one",
        "--thin-indiv-count",
        60,
        "--make-bed",
        "--out",
        tmp_path / "a",
    )
    lines = (tmp_path / "a.fam").read_text().splitlines(keepends=True)
    (tmp_path / "a.fam").write_text("".join(lines[:-1]))
    with pytest.raises(InputError, match="more samples than it lists"):
        read_genotypes(tmp_path / "a")


def test_damage_in_a_record_that_is_not_used_is_still_an_error(tmp_path):
    vcf = write_vcf(
        tmp_path / "a.vcf",
        [record([0, 1, 0], 1, alt=".") + "\t0/1", record([0, 1, 0], 2)],
        samples=list("abc"),
    )
    with pytest.raises(InputError, match="1:1: it has 4 sample columns"):
        decoded(vcf)
    with pytest.raises(InputError, match="zero byte"):
        decoded(write_vcf(vcf, [record([0, 1], info="\0\0")]))
