"""A file cut or corrupted at a random place gives an error or the intact result."""

import contextlib
import gzip
import random
import struct
import zlib

import openpyxl
import pytest

from gxgscan.errors import InputError
from gxgscan.io.conservation import read_scores
from gxgscan.io.genes import read_gene_files
from gxgscan.io.genotypes.table import read_genotype_table
from gxgscan.io.tables import read_table
from gxgscan.io.traits import read_trait
from tests.tables.test_conservation import VARIANTS, write_bigwig

TRIALS = 25


def lines(template, header=""):
    return (header + "".join(template.format(n=n, y=n % 2, g=n % 3) + "\n" for n in range(10, 40))).encode()


def trait(path):
    found = read_trait(path, "y", covariates=["bmi"])
    return list(zip(found.samples, found.values, found.covariates["bmi"], strict=True))


def genotypes(path):
    return read_genotype_table(path).codes.T.tolist()


def genes(path):
    files = read_gene_files(path)
    return [*files.regions, *(member[:4] for member in files.members)]


def scores(path):
    return str(read_scores(path, VARIANTS))


FILES = {
    "people.csv": (trait, lines("s{n},{y},{n}.25", "IID,y,bmi\n")),
    "mdr.txt": (genotypes, lines("{g}\t{y}\t{y}", "X1\tX2\tClass\n")),
    "genes.bed": (genes, lines("1\t{n}00\t{n}50\tGENE{n}")),
    "genes.gtf": (genes, lines('1\ts\tgene\t{n}00\t{n}50\t.\t+\t.\tgene_id "g{n}"; gene_name "G{n}";')),
    "refFlat": (genes, lines("G{n}\tNM_{n}\t1\t+\t{n}00\t{n}50\t{n}00\t{n}50\t1\t{n}00,\t{n}50,")),
    "epacts": (genes, lines("G{n}\t1:{n}1_A/G\t1:{n}2_A/G\t1:{n}3_A/G")),
    "saige": (genes, lines("G{n} var rs{n}1 rs{n}2\nG{n} anno lof missense")),
    "sets": (genes, lines("G{n} 1 {n}00 a{n},b{n}")),
    "annotation": (genes, lines("rs{n} G{g} missense")),
}


def flipped(content, rng):
    at = rng.randrange(len(content))
    return content[:at] + bytes([content[at] ^ rng.randrange(1, 256)]) + content[at + 1 :]


def outcome(read, path):
    with contextlib.suppress(InputError):
        return read(path)


def assert_refused_or_intact(read, content, write, name, damage):
    intact, rng = read(write(content, name)), random.Random(1)
    outcomes = [outcome(read, write(damage(content, rng), name)) for _ in range(TRIALS)]
    assert None in outcomes
    assert all(each in (None, intact) for each in outcomes)


def cut(content, rng):
    return content[: rng.randrange(len(content))]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", [cut, flipped])
def test_damaged_gzip(write, name, damage):
    read, content = FILES[name]
    assert_refused_or_intact(read, gzip.compress(content, mtime=0), write, name + ".gz", damage)


@pytest.mark.parametrize("name", FILES)
def test_text_cut_inside_a_record(write, name):
    read, content = FILES[name]

    def cut_inside(content, rng):
        shorter = content[: rng.randrange(len(content) // 2, len(content))]
        between_records = b"\n" in content[len(shorter) - 1 : len(shorter) + 1]
        return cut_inside(content, rng) if between_records else shorter

    assert_refused_or_intact(read, content, write, name, cut_inside)


@pytest.mark.parametrize("name", FILES)
def test_changed_text_is_read_or_refused(write, name):
    """Plain text has no checksum, so a changed digit is just another file."""
    read, content = FILES[name]
    rng = random.Random(2)
    assert None in [outcome(read, write(flipped(content, rng), name)) for _ in range(4 * TRIALS)]


@pytest.mark.parametrize("damage", [cut, flipped])
def test_damaged_workbook(tmp_path, write, damage):
    book = openpyxl.Workbook()
    for line in FILES["people.csv"][1].decode().split():
        book.active.append(line.split(","))
    book.save(tmp_path / "people.xlsx")
    assert_refused_or_intact(trait, (tmp_path / "people.xlsx").read_bytes(), write, "people.xlsx", damage)


def test_truncated_bigwig(tmp_path, write):
    assert_refused_or_intact(scores, write_bigwig(tmp_path / "a.bw").read_bytes(), write, "b.bw", cut)


def test_bgzip_cut_between_blocks(write):
    def block(text):
        deflated = zlib.compress(text, wbits=-15)
        header = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(deflated) + 25)
        return header + deflated + struct.pack("<II", zlib.crc32(text), len(text))

    assert len(read_table(write(block(b"IID y\na 1\n") + block(b"b 0\n") + block(b"")))) == 2
    with pytest.raises(InputError, match="end-of-file marker"):
        read_table(write(block(b"IID y\na 1\n")))
