import numpy as np
import pytest

from gxgscan.errors import InputError
from gxgscan.io.chromosomes import normalise_chromosome
from gxgscan.io.genotypes import read_genotypes
from gxgscan.qc import QcSettings, quality_control
from tests.genotypes.helpers import codes_of, reasons_of, record, run, trait_for, variants_of, write_vcf

MIDDLE = 50_000_000


@pytest.mark.parametrize(
    ("spellings", "name"),
    [
        ("chr1 1 01 CHR01", "1"),
        ("X chrX x 23 chr23 0X XY 25 PAR1", "X"),
        ("chrM MT 26", "MT"),
        ("chr2L", "2L"),
    ],
)
def test_spellings_of_one_chromosome(spellings, name):
    assert {normalise_chromosome(spelling) for spelling in spellings.split()} == {name}


@pytest.mark.parametrize(
    ("header", "options", "name"),
    [
        ([], {}, "X"),
        (["##source=PLINKv1.90", "##contig=<ID=24>"], {}, "X"),
        (["##contig=<ID=24>"], {}, "23"),
        (["##contig=<ID=23>", "##contig=<ID=29>"], {"chr": 23}, "23"),
        (["##chrSet=<autosomePairCt=25>"], {}, "23"),
        ([], {"chr_set": 25}, "23"),
    ],
)
def test_23_is_x_only_in_humans(tmp_path, header, options, name):
    vcf = write_vcf(tmp_path / "a.vcf", [record([0, 1], chrom="23")], header=header)
    assert variants_of(vcf, **options).table["chrom"][0] == name


def simulate_x(n_variants, step, males=200, females=200):
    """Copies of ALT, one allele in each male, and the lines of a VCF that writes them as diploid."""
    rng = np.random.default_rng(3)
    ploidy = np.repeat([1, 2], [males, females])
    copies = rng.binomial(ploidy, 0.3, (n_variants, len(ploidy)))
    lines = [
        record((row * (3 - ploidy)).tolist(), MIDDLE + step * i, chrom="X") for i, row in enumerate(copies)
    ]
    return copies, lines


def write_sexes(path, males, females):
    path.write_text("".join(f"s{i} {'M' if i < males else 'F'}\n" for i in range(males + females)))
    return path


def test_males_written_as_diploid_neither_fail_hwe_nor_count_twice(tmp_path):
    copies, lines = simulate_x(5, step=1)
    vcf, sexes = write_vcf(tmp_path / "a.vcf", lines), write_sexes(tmp_path / "sex.txt", 200, 200)
    found = variants_of(vcf, QcSettings.for_genes(), update_sex=sexes)
    assert codes_of(found) == copies.tolist()
    assert found.table["maf"].tolist() == (copies.sum(axis=1) / 600).tolist()

    unknown = variants_of(vcf, QcSettings.for_genes())
    assert (len(unknown.table), unknown.counts["sex_unknown"]) == (5, 400)


def test_females_are_still_tested_for_hwe(tmp_path):
    lines = [record([0] * 40 + [0, 0, 0, 2] * 40, MIDDLE, chrom="X"), record([1] + [0] * 199)]
    sexes = write_sexes(tmp_path / "sex.txt", 40, 160)
    found = variants_of(
        write_vcf(tmp_path / "a.vcf", lines),
        QcSettings.for_genes(),
        values=np.arange(200) / 3,
        update_sex=sexes,
    )
    assert found.counts["variants_dropped"] == {"Hardy-Weinberg p below 1e-06 (--hwe)": 1}


def test_sex_is_inferred_where_the_chromosome_shows_it(tmp_path):
    copies, lines = simulate_x(100, step=500_000)
    found = variants_of(write_vcf(tmp_path / "a.vcf", lines), QcSettings.for_genes())
    assert codes_of(found) == copies.tolist()
    assert (found.counts["males_inferred"], found.counts["sex_unknown"]) == (200, 0)


def test_a_homozygous_stretch_makes_no_woman_male(tmp_path):
    copies, _ = simulate_x(1, step=0, males=0)
    lines = [record(copies[0].tolist(), MIDDLE + 1000 * i, chrom="X") for i in range(200)]
    found = variants_of(write_vcf(tmp_path / "a.vcf", lines))
    assert codes_of(found) == copies.tolist() * 200


def test_heterozygous_males_are_errors_but_in_the_pseudoautosomal_region(tmp_path):
    calls = [1, 1, 2, 0, 0, 0, 0, 0, 0, 0]
    lines = [record(calls, 100_000, chrom="X"), record(calls, MIDDLE, chrom="X")]
    found = variants_of(
        write_vcf(tmp_path / "a.vcf", lines), update_sex=write_sexes(tmp_path / "sex.txt", 8, 2)
    )
    assert codes_of(found) == [calls, [-1, -1, 1, 0, 0, 0, 0, 0, 0, 0]]
    assert found.counts["male_heterozygous_calls"] == 2


def test_plinks_own_pseudoautosomal_code_is_diploid(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record([2, 0, 0, 0], 100_000, chrom="X")])
    sexes = write_sexes(tmp_path / "sex.txt", 2, 2)
    run(
        "plink2",
        "--vcf",
        vcf,
        "--update-sex",
        sexes,
        "--split-par",
        "b38",
        "--make-bed",
        "--out",
        tmp_path / "a",
    )
    found = variants_of(tmp_path / "a.bed")
    assert (codes_of(found), found.table["chrom"][0]) == ([[2, 0, 0, 0]], "X")


@pytest.mark.parametrize("chrom", ["Y", "MT"])
def test_y_and_mt_hold_one_allele(tmp_path, chrom):
    vcf = write_vcf(tmp_path / "a.vcf", [record([2] * 30 + [0] * 70, chrom=chrom)])
    found = variants_of(vcf, QcSettings.for_genes())
    assert (codes_of(found), found.table["maf"][0]) == ([[1] * 30 + [0] * 70], 0.3)


@pytest.mark.parametrize(
    ("text", "cause"), [("s0 0\ns1 1\n", "0 and 1, which is ambiguous"), ("a 1\nb 2\n", "sex of no sample")]
)
def test_an_unusable_sex_file_is_refused(tmp_path, text, cause):
    (tmp_path / "sex.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        variants_of(write_vcf(tmp_path / "a.vcf", [record([0, 1])]), update_sex=tmp_path / "sex.txt")


@pytest.mark.parametrize(
    "text",
    ["f s0 1\nf s1 2\n", "IID,age,Sex,bmi\ns1,40,female,2\ns0,50,Male,3\n", "f s0 0 0 1 2\nf s1 0 0 2 1\n"],
)
def test_layouts_of_a_sex_file(tmp_path, text):
    (tmp_path / "sex.txt").write_text(text)
    vcf = write_vcf(tmp_path / "a.vcf", [record([2, 0], MIDDLE, chrom="X")])
    assert variants_of(vcf, update_sex=tmp_path / "sex.txt").table["maf"][0] == 1 / 3


def test_ploidy_is_kept_on_request(cohort):
    genotypes = read_genotypes(cohort.folder / "one.bed")
    cleaned = quality_control(genotypes, trait_for(genotypes), QcSettings(), keep_ploidy=True)
    assert list(cleaned.haploid) == np.flatnonzero(cleaned.table["chrom"] == "X").tolist()
    assert all(np.array_equal(flags, cohort.male) for flags in cleaned.haploid.values())


@pytest.mark.parametrize("sex_from", ["file", "X"])
@pytest.mark.parametrize("values", [np.repeat([1, 0, 1, 0], [150, 50, 50, 150]), -np.arange(400) / 7])
def test_women_are_not_missing_on_y(tmp_path, sex_from, values):
    women = [-1] * 200
    lines = [
        record([2] * 3 + [0] * 197 + women, 1, chrom="Y", name="good"),
        record([2] * 3 + [0] * 185 + [-1] * 12 + women, 2, chrom="Y", name="poor"),
        record([1] * 3 + [0] * 197 + women, 3, name="autosomal"),
    ]
    options = {"update_sex": write_sexes(tmp_path / "sex.txt", 200, 200)} if sex_from == "file" else {}
    lines += simulate_x(100, step=500_000)[1] if sex_from == "X" else []
    found = variants_of(
        write_vcf(tmp_path / "a.vcf", lines), QcSettings.for_genes(), values=values, **options
    )
    assert found.table.loc[0, ["variant", "maf"]].tolist() == ["good", 3 / 200]
    assert reasons_of(found) == dict.fromkeys(["poor", "autosomal"], "over 5% of calls missing (--geno)")


def test_missing_calls_on_y_are_still_tested_among_men(tmp_path):
    lines = [
        record([-1] * 40 + [2] * 3 + [0] * 157 + [-1] * 200, chrom="Y", name="y"),
        record([1] + [0] * 399),
    ]
    found = variants_of(
        write_vcf(tmp_path / "a.vcf", lines),
        QcSettings.for_genes(geno=1),
        values=np.repeat([1, 0, 1, 0], 100),
        update_sex=write_sexes(tmp_path / "sex.txt", 200, 200),
    )
    assert reasons_of(found) == {"y": "missing calls depend on the trait (--test-missing)"}


@pytest.mark.parametrize(
    ("header", "pos", "alleles"),
    [
        ([], 1_000_000, 400),
        ([], 155_800_000, 400),
        ([], 155_000_000, 300),
        ([], MIDDLE, 300),
        (["##reference=GRCh37"], 155_000_000, 400),
        (["##reference=GRCh38"], 155_000_000, 300),
        (["##reference=GRCh38"], 2_750_000, 400),
        (["##contig=<ID=27>"], 1_000_000, 300),
    ],
)
def test_the_pseudoautosomal_regions_are_known_by_position(tmp_path, header, pos, alleles):
    vcf = write_vcf(tmp_path / "a.vcf", [record([0] * 197 + [1] * 3, pos, chrom="X")], header=header)
    found = variants_of(vcf, update_sex=write_sexes(tmp_path / "sex.txt", 100, 100))
    assert found.table["maf"].tolist() == [3 / alleles]


def test_homozygous_males_outweigh_a_pseudoautosomal_position(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record([2] * 5 + [0] * 195, 1_000_000, chrom="X")])
    assert variants_of(vcf, update_sex=write_sexes(tmp_path / "sex.txt", 100, 100)).table["maf"][0] == 5 / 300


def test_sex_files_add_up_and_must_agree(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record([2, 0, 0], MIDDLE, chrom="X")])
    texts = {"a": "s0 M\n", "b": "#FID IID SEX PHENO1\nf s1 1 2\n", "c": "s0 F\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert variants_of(vcf, update_sex=[tmp_path / "a", tmp_path / "b"]).table["maf"][0] == 1 / 4
    with pytest.raises(InputError, match="disagree on s0"):
        read_genotypes(vcf, update_sex=[tmp_path / "a", tmp_path / "c"])


def write_herd(path, chromosomes, *, inbred=False):
    """A VCF without ##contig lines, with the same diploid calls on each chromosome."""
    calls = [2] * 30 + [0] * 70 if inbred else [2] * 9 + [1] * 42 + [0] * 49
    write_vcf(path, [record(calls, MIDDLE, chrom=str(chrom)) for chrom in chromosomes])
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "##contig" not in line))
    return path


@pytest.mark.parametrize("layout", ["vcf", "bgen", "a file each"])
def test_cattle_keep_their_autosomes(tmp_path, layout):
    paths = write_herd(tmp_path / "a.vcf", range(22, 30))
    if layout == "bgen":
        run("plink2", "--vcf", paths, "--cow", "--export", "bgen-1.2", "--out", tmp_path / "a")
        paths = tmp_path / "a.bgen"
    elif layout == "a file each":
        paths = [write_herd(tmp_path / f"{chrom}.vcf", [chrom]) for chrom in range(22, 30)]
    found = variants_of(paths)
    assert found.table[["chrom", "mac"]].to_numpy().tolist() == [[str(chrom), 60] for chrom in range(22, 30)]
    assert "not a human's" in found.counts["notes"][0]


def test_a_number_selects_no_sex_chromosome_in_another_species(tmp_path):
    vcf = write_herd(tmp_path / "a.vcf", [23, 27, "X"])
    assert variants_of(vcf, chr="1-29").table["chrom"].tolist() == ["23", "27"]


@pytest.mark.parametrize(("last", "inbred"), [(23, False), (24, False), (26, False), (26, True)])
def test_23_to_26_autosomes_need_chr_set(tmp_path, last, inbred):
    vcf = write_herd(tmp_path / "a.vcf", range(22, last + 1), inbred=inbred)
    with pytest.raises(InputError, match="number of autosomes as `chr_set`"):
        variants_of(vcf)
    assert variants_of(vcf, chr_set=last).table["mac"].tolist() == [60] * (last - 21)
    assert len(variants_of(vcf, chr="1-22").table) == 1


@pytest.mark.parametrize("with_sexes", [False, True])
def test_human_calls_confirm_plinks_numbers(tmp_path, with_sexes):
    lines = [line.replace("X", "23", 1) for line in simulate_x(100, step=500_000)[1]]
    lines += [record([2] * 50 + [0] * 150 + [-1] * 200, chrom="24"), record([2] * 9 + [0] * 391, chrom="26")]
    options = {"update_sex": write_sexes(tmp_path / "sex.txt", 200, 200)} if with_sexes else {}
    found = variants_of(write_vcf(tmp_path / "a.vcf", lines), **options)
    assert found.table["chrom"].unique().tolist() == ["X", "Y", "MT"]
    assert found.table["call_rate"].eq(1).all()
