"""Every way in which BCF and BGEN store a call, mixed within one file."""

import gzip
import struct

import numpy as np
import pytest
from bgen import BgenWriter

from gxgscan.errors import InputError
from gxgscan.io.genotypes import calls
from tests.genotypes.helpers import as_bcf, decoded, record, run, slow_copies, variants_of, write_vcf

N_SAMPLES = 9


@pytest.fixture(params=[False, True], ids=["one block", "many blocks"])
def _blocks(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("gxgscan.io.genotypes.streams.BLOCK_BYTES", 50)
        monkeypatch.setattr(calls, "MAX_BLOCK_RECORDS", 7)
        monkeypatch.setattr("gxgscan.io.genotypes.alleles.CACHED_DOSAGES", 2 * N_SAMPLES)


def random_call(rng, n_alts, ploidies):
    called = rng.choice(["0", "0", "0", ".", "1", str(n_alts)], rng.choice(ploidies))
    return rng.choice(["/", "|"]).join(called)


def unpacked(vcf):
    """A BCF without even bgzip's framing."""
    path = as_bcf(vcf)
    path.write_bytes(gzip.decompress(path.read_bytes()))
    return path


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("convert", [as_bcf, unpacked])
@pytest.mark.parametrize("n_earlier_keys", [0, 200])
def test_bcf_equals_the_slow_twin(tmp_path, convert, n_earlier_keys):
    """70 alleles and 200 keys need two bytes each, and a ploidy of 16 a count of its own."""
    rng, lines, expected = np.random.default_rng(1), [], []
    for pos in range(1, 150):
        n_alts = rng.choice([1, 1, 3, 70])
        ploidies = [[2], [2], [1], [1, 2], [1, 2, 3], [2, 16]][rng.integers(6)]
        fields, tail = [("GT", ""), ("GT:DP", ":300")][rng.integers(2)]
        genotypes = [random_call(rng, n_alts, ploidies) + tail for _ in range(N_SAMPLES)]
        lines.append(
            record(genotypes, pos, alt=",".join("C" * (i + 1) for i in range(n_alts)), fields=fields)
        )
        expected += [[slow_copies(call, i + 1) for call in genotypes] for i in range(n_alts)]
    vcf = write_vcf(tmp_path / "a.vcf", lines)
    keys = "".join(f'##FILTER=<ID=f{i},Description="">\n' for i in range(n_earlier_keys))
    vcf.write_text(vcf.read_text().replace("##FORMAT", keys + "##FORMAT", 1))
    bcf = convert(vcf)
    for threads in (1, 2):
        assert decoded(bcf, threads=threads)[1].tolist() == expected
    from_bcf, from_vcf = variants_of(bcf), variants_of(vcf)
    assert from_bcf.table.equals(from_vcf.table)
    assert from_bcf.counts == from_vcf.counts


def test_bcf_with_a_gt_field_that_all_samples_leave_out(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record(". .", 1, fields="GT:DP"), record([0, 1], 2)])
    assert decoded(as_bcf(vcf))[1].tolist() == [[-1, -1], [0, 1]]


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (b"\x21\x02\x02\x02\x06", "1:100: a genotype names an allele that ALT does not list"),
        (b"\x21\x02\x02\x02\xf0", "1:100: a genotype names an allele that ALT does not list"),
        (b"\x27\x02\x02\x02\x04", "GT field does not hold integers"),
        (b"\x31\x02\x02\x02\x04", "truncated or corrupt"),
        (b"\x21\x02\x02\x02\x04\x01", "truncated or corrupt"),
    ],
    ids=["a third allele", "a negative allele", "text", "longer than its record", "a stray byte"],
)
def test_a_damaged_gt_field_is_an_error(tmp_path, ending, cause):
    path = unpacked(write_vcf(tmp_path / "a.vcf", [record([0, 1])]))
    assert path.read_bytes().endswith(b"\x21\x02\x02\x02\x04")
    path.write_bytes(path.read_bytes()[:-5] + ending)
    with pytest.raises(InputError, match=cause):
        decoded(path)


def test_a_bcf_record_with_fewer_samples_than_the_header_is_an_error(tmp_path):
    path = unpacked(write_vcf(tmp_path / "a.vcf", [record([0, 1, 2])]))
    content = bytearray(path.read_bytes())
    content[9 + struct.unpack_from("<I", content, 5)[0] + 28] = 2
    path.write_bytes(content)
    with pytest.raises(InputError, match="a record has 2 samples where the header has 3"):
        decoded(path)


def test_a_bcf_of_many_bgzip_blocks_equals_its_vcf(tmp_path, monkeypatch):
    monkeypatch.setattr("gxgscan.io.genotypes.streams.BLOCK_BYTES", 50)
    copies = np.random.default_rng(2).integers(-1, 3, (6, 40_000)).tolist()
    vcf = write_vcf(tmp_path / "a.vcf", [record(row, pos) for pos, row in enumerate(copies, 1)])
    run("bcftools", "view", "-Ob", "-o", tmp_path / "a.bcf", vcf)
    assert decoded(tmp_path / "a.bcf", threads=2)[1].tolist() == copies


def certain_probabilities(call, n_alleles, phased):
    if phased or len(call) == 1:
        return np.eye(n_alleles)[call].ravel()
    genotypes = [[low, high] for high in range(n_alleles) for low in range(high + 1)]
    return np.array([each == sorted(call) for each in genotypes], dtype=float)


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("compression", [None, "zlib", "zstd"])
@pytest.mark.parametrize("ref", ["first", "last"])
def test_bgen_gives_the_calls_that_were_written(tmp_path, compression, ref):
    rng, expected = np.random.default_rng(3), []
    samples = [f"s{i}" for i in range(N_SAMPLES)]
    with BgenWriter(tmp_path / "a.bgen", N_SAMPLES, samples=samples, compression=compression) as out:
        for pos in range(1, 150):
            n_alleles, phased = int(rng.choice([2, 2, 2, 3])), bool(rng.integers(2))
            ploidy = rng.choice([[2], [2], [1], [1, 2]][rng.integers(4)], N_SAMPLES).astype(np.uint8)
            called = [rng.integers(n_alleles, size=each).tolist() for each in ploidy]
            rows = [certain_probabilities(call, n_alleles, phased) for call in called]
            missing = rng.random(N_SAMPLES) < 0.15
            probabilities = np.full((N_SAMPLES, max(map(len, rows))), np.nan)
            for sample in np.flatnonzero(~missing):
                probabilities[sample, : len(rows[sample])] = rows[sample]
            storage = {"ploidy": ploidy, "phased": phased, "bit_depth": int(rng.choice([1, 3, 8, 16, 32]))}
            out.add_variant(f"v{pos}", ".", "1", pos, list("ACG"[:n_alleles]), probabilities, **storage)
            for alt in range(1, n_alleles) if ref == "first" else range(n_alleles - 1):
                expected.append(np.where(missing, -1, [call.count(alt) for call in called]).tolist())
    assert decoded(tmp_path / "a.bgen", bgen_ref=ref)[1].tolist() == expected
