import json
import pickle

import pytest

from gxgscan.errors import InputError
from gxgscan.features.snps import snp_features
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.genotypes.store import save_variants
from tests.genotypes.helpers import as_bcf, codes_of, record, run, snps_of, trait_for, variants_of, write_vcf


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
    "text",
    [
        "03\n1\n",
        "#FID IID\n2 03\n2 1\n",
        "IID,note\r\n\r\n1,2\r\n03,2\r\n",
        "f 03\nf 1\n",
        "03,1\n",
        "eid\n1\n03\n",
    ],
)
def test_layouts_of_a_sample_list(vcf, tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    listed = ["1", "03"]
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
    assert found.table.assign(ref_provisional=False).equals(expected.table)
    assert codes_of(found) == codes_of(expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": ["9"]}, "No entry of `keep`.* 9; .* 1, 2, 03"),
        ({"remove": ["9"]}, "No entry of `remove`.* 9; .* 1, 2, 03"),
        ({"remove": ["1", "X Y"]}, "`remove` lists X Y, and the genotypes have x y"),
        ({"remove": ["1", "3"]}, "`remove` lists 3, and the genotypes have 03"),
        ({"keep": []}, "`keep` lists nothing"),
        ({"exclude": ["z"]}, "No entry of `exclude`"),
        ({"chr": "5"}, "No entry of `chr` .* 5; the genotypes have 1, 2, X"),
        ({"regions": "1:5-9"}, "No entry of `regions`"),
        ({"chr": "2-1"}, "smaller number first"),
        ({"extract": ["a"], "exclude": ["a"]}, "3 not in `extract`; 1 in `exclude`"),
        ({"min_dp": -1}, "`min_dp` must"),
        ({"keep": ["1"], "remove": ["1"]}, "leave no sample"),
        ({"regions": ["1:200-100"]}, "start first"),
        ({"regions": "absent.bed"}, "neither a file"),
        ({"extract": ["z"]}, "No entry of `extract`"),
        ({"hard_call_threshold": 0.6}, "`hard_call_threshold`"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_selection_that_cannot_work_is_named(vcf, options, cause):
    with pytest.raises(InputError, match=cause):
        snps_of(vcf, **options)


def write_lists(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text)
    return [folder / f"{name}.txt" for name in texts]


@pytest.mark.parametrize("form", [list, tuple, iter, lambda paths: list(map(str, paths))])
def test_lists_of_samples_add_up_and_each_counts_its_matches(vcf, tmp_path, form):
    paths = write_lists(tmp_path, withdrawn="1\ngone\n", related="2\n")
    assert list(read_genotypes(vcf, keep=form(paths)).samples) == ["1", "2"]
    genotypes = read_genotypes(vcf, remove=form(paths))
    assert list(genotypes.samples) == ["03", "x y"]
    assert genotypes.inputs == [vcf, *paths]
    assert genotypes.notes == [
        "--remove (withdrawn.txt): 1 of 2 entries matched samples.",
        "--remove (related.txt): 1 of 1 entries matched samples.",
    ]


def test_lists_of_variants_add_up_and_each_counts_its_matches(vcf, tmp_path):
    paths = write_lists(tmp_path, one="a\nz\n", two="2:100:A:G\nold\n", places="1 1 150\n1 5 9\n")
    found = snps_of(vcf, extract=paths[:2], regions=[paths[2], "2"], chr=("1", "2,7"))
    assert found.names == ["a", "c"]
    assert found.counts["notes"] == [
        "--regions (places.txt): 1 of 2 entries matched variants.",
        "--regions: 1 of 1 entries matched variants.",
        "--chr: 2 of 3 entries matched chromosomes.",
        "--extract (one.txt): 1 of 2 entries matched variants.",
        "--extract (two.txt): 2 of 2 entries matched variants.",
    ]
    assert snps_of(vcf, exclude=paths[:2]).names == ["d"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9\n", "No entry of `remove` .*second.txt"),
        ("", "lists nothing"),
        ("03 1\n", "Add a header line"),
        ("1,2\n2,03\n", "Add a header line"),
    ],
)
def test_one_unusable_list_among_several_is_an_error(vcf, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_genotypes(vcf, remove=write_lists(tmp_path, first="2\n", second=text))


def test_a_mistyped_file_among_several_is_no_sample_id(vcf, tmp_path):
    with pytest.raises(InputError, match=r"Cannot read absent.txt"):
        read_genotypes(vcf, remove=[*map(str, write_lists(tmp_path, first="2\n")), "absent.txt"])


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("S1,S2\n", "S3 S4"),
        ("S1\nS2, S3\n", "S4"),
        ("S1 S2 S3\n", "S4"),
        ("#FID IID\nS1 S2\n", "S1 S3 S4"),
        ("S1 S1\nS1 S2\n", "S3 S4"),
        ("S1 S3 S1 S2 1 2\nS1 S4 S1 S2 1 2\n", "S1 S2"),
        ("reason,sample\n,S1\nmoved,S2\n", "S3 S4"),
    ],
)
def test_several_ids_on_a_line_are_told_from_a_family(tmp_path, text, left):
    vcf = write_vcf(tmp_path / "a.vcf", [record([0, 1, 0, 1])], samples=["S1", "S2", "S3", "S4"])
    assert list(read_genotypes(vcf, remove=write_lists(tmp_path, gone=text)).samples) == left.split()


def test_regions_may_be_written_as_r_writes_numbers(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record([0, 1], pos) for pos in (100_000, 150_000, 350_000)])
    (tmp_path / "r.bed").write_text("1 1e+05 2e+05\n1 300000 400000\n")
    assert variants_of(vcf, regions=tmp_path / "r.bed").table["pos"].tolist() == [150_000, 350_000]


def test_regions_select_what_bcftools_does(tmp_path):
    alleles = {96: ("ACG", "A"), 98: ("A", "ACCC"), 99: ("AT", "A"), 100: ("A", "G"), 201: ("AT", "A")}
    lines = [record([0, 1], pos, ref=ref, alt=alt) for pos, (ref, alt) in alleles.items()]
    bcf = as_bcf(write_vcf(tmp_path / "a.vcf", lines))
    run("bcftools", "index", bcf)
    expected = run("bcftools", "query", "-r", "1:100-200", "-f", r"%POS\n", bcf).split()
    assert (
        variants_of(bcf, regions="1:100-200").table["pos"].tolist() == list(map(int, expected)) == [99, 100]
    )


def test_alleles_match_in_either_order_where_ref_is_provisional(cohort):
    assert len(variants_of(cohort.folder / "one.bed", extract=["1:5001000:C:A"]).table) == 1
    with pytest.raises(InputError, match="No entry"):
        variants_of(cohort.folder / "plain.vcf", extract=["1:5001000:C:A"])


def test_an_option_that_no_file_can_use_is_named(vcf):
    assert read_genotypes(vcf, bgen_ref="last").notes == ["--bgen-ref had no effect, as no file is BGEN."]


def test_files_that_state_different_builds_are_refused(tmp_path):
    old, new = (
        write_vcf(tmp_path / f"{n}.vcf", [record([0, 1])], header=[f"##reference=GRCh{n}"]) for n in (37, 38)
    )
    save_variants(read_genotypes(old), tmp_path / "old.gxg")
    with pytest.raises(InputError, match="is on GRCh38, and an earlier genotype file is on GRCh37"):
        read_genotypes([tmp_path / "old.gxg", new])
    with pytest.raises(InputError, match=r"on the genome build GRCh38.* genotypes are on GRCh37"):
        read_genotypes(old, regions=write_lists(tmp_path, exons_hg38="1 1 200\n"))


def test_opened_genotypes_can_be_pickled_with_their_selection(vcf):
    genotypes = pickle.loads(pickle.dumps(read_genotypes(vcf, chr="1", regions="1:1-300", exclude=["a"])))
    assert snp_features(genotypes, trait_for(genotypes)).names == ["b;old"]
