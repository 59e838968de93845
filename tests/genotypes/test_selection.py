import json

import pytest

from gxgscan.errors import InputError
from gxgscan.io.genotypes import read_genotypes
from tests.genotypes.helpers import codes_of, record, snps_of, variants_of, write_vcf


@pytest.fixture
def vcf(tmp_path):
    lines = [
        record([1, 0, 0, 0], 100, name="a"),
        record([0, 1, 0, 0], 200, name="b;old", alt="GT"),
        record([0, 0, 1, 0], 100, name="c", chrom="2"),
        record([0, 0, 0, 1], 300, name="d", chrom="chrX"),
    ]
    return write_vcf(tmp_path / "a.vcf", lines, samples=["1", "2", "03", "x y"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"extract": ["a", "old", "."]}, "ab"),
        ({"extract": ["chr2:100:A:G", "23:300_A/G"]}, "cd"),
        ({"exclude": ["a", "unknown"]}, "bcd"),
        ({"chr": "1-2"}, "abc"),
        ({"chr": ["chr2", 23]}, "cd"),
        ({"not_chr": "X,01"}, "c"),
        ({"regions": ["1:100-199", "chrX"]}, "ad"),
        ({"regions": ["1:1-1,000", "1:150-160", "2:101"]}, "ab"),
        ({"regions": "1:150-1,000,2:100,X"}, "bcd"),
        ({"snps_only": True}, "acd"),
    ],
)
def test_variant_selection(vcf, options, expected):
    found = snps_of(vcf, **options)
    assert "".join(name[0] for name in found.names) == expected
    assert len(found.excluded) == 4 - len(expected)
    json.dumps([found.settings, found.counts])


def test_a_bed_file_of_regions_counts_from_zero(vcf, tmp_path):
    for name, expected in [("r.bed", ["b;old"]), ("r.txt", ["a", "b;old"])]:
        (tmp_path / name).write_text("chr1\t100\t200\tfirst\n")
        assert snps_of(vcf, regions=tmp_path / name).names == expected


@pytest.mark.parametrize(
    "text", ["03\n1\n", "#FID IID\n2 03\n2 1\n", "IID,note\r\n\r\n1,2\r\n03,2\r\n", "03 1\n"]
)
def test_layouts_of_a_sample_list(vcf, tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    listed = ["1"] if text == "03 1\n" else ["1", "03"]
    assert list(read_genotypes(vcf, keep=tmp_path / "list.txt").samples) == listed
    assert len(read_genotypes(vcf, remove=tmp_path / "list.txt").samples) == 4 - len(listed)


def test_sample_ids_stay_out_of_the_settings(vcf):
    assert "x y" not in json.dumps(snps_of(vcf, keep=["1", "x y"]).settings)


@pytest.mark.parametrize("name", ["plain.vcf", "binary.bcf", "one.bed", "two.pgen", "last.bgen", "saved.gxg"])
def test_selection_is_the_same_in_every_format(cohort, name):
    options = {
        "keep": cohort.samples[::-2],
        "regions": ["X:5003000-5011000", "1:5010000"],
        "exclude": ["1:5010000:A:G"],
    }
    found, expected = (variants_of(cohort.folder / each, **options) for each in (name, "split.vcf"))
    assert list(found.samples) == cohort.samples[::2]
    assert found.table.equals(expected.table)
    assert codes_of(found) == codes_of(expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": ["3"]}, "No sample of `keep`.* 3; .* 1, 2, 03"),
        ({"keep": ["1"], "remove": ["1"]}, "leave no sample"),
        ({"regions": ["1:200-100"]}, "start first"),
        ({"regions": "absent.bed"}, "neither a file"),
        ({"extract": ["z"]}, "4 not in `extract`"),
        ({"hard_call_threshold": 0.5}, "`hard_call_threshold`"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_selection_that_cannot_work_is_named(vcf, options, cause):
    with pytest.raises(InputError, match=cause):
        snps_of(vcf, **options)
