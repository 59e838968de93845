"""R/qtl's crosses, HapMap files and maps."""

import numpy as np
import pytest

import gxgscan as gx
from gxgscan.errors import InputError
from gxgscan.io.genotypes.source import FEMALE, MALE
from gxgscan.io.genotypes.store import save_variants
from tests.genotypes.helpers import decoded, snps_of

CROSS = """weight,sex,id,m1,m2,m3,mx
,,,1,1,23,X
,,,0,12.5,3,40
20.5,0,a,A,H,A,H
-,1,b,H,C,C,B
22.25,1,c,B,B,C,A
19.5,0,d,-,A,A,A
"""
CODES = [[0, 1, 2, -1], [1, -1, 2, 0], [0, 1, 1, 0], [1, 2, 0, 0]]


def rotated(text):
    return "".join(
        ",".join(row) + "\n" for row in zip(*(line.split(",") for line in text.splitlines()), strict=True)
    )


def recoded(text, codes):
    table = dict(zip("AHBC", codes.split(","), strict=True))
    return "".join(",".join(table.get(c, c) for c in line.split(",")) + "\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        CROSS,
        rotated(CROSS),
        "My cross\n\n" + CROSS.replace("\n", ",\r\n") + ",,,,,,,\n",
        CROSS.replace(",", ";").replace(".", ","),
        CROSS.replace(",", "\t").lower(),
        recoded(CROSS, "AA,AB,BB,not AA"),
        recoded(CROSS, "BB,SB,SS,not BB"),
        CROSS.replace(",0,a", ",female,a").replace(",0,d", ",F,d").replace(",1,b", ",Male,b"),
    ],
    ids=range(8),
)
def test_a_cross_is_read_in_any_layout(write, text):
    genotypes = gx.read_genotypes(path := write(text))
    sites, codes = decoded(path)
    assert codes.tolist() == CODES
    assert sites["chrom"].tolist() == ["1", "1", "23", "X"]
    assert genotypes.centimorgans == {"m1": 0, "m2": 12.5, "m3": 3, "mx": 40}
    assert genotypes.sexes(genotypes.samples).tolist() == [FEMALE, MALE, MALE, FEMALE]
    trait = gx.read_trait(genotypes, "weight", trait_type="quantitative")
    assert dict(zip(trait.samples, trait.values, strict=True)) == {"a": 20.5, "c": 22.25, "d": 19.5}
    assert "count as heterozygous: m3" in " ".join(genotypes.notes)
    assert "taken as missing: 1." in " ".join(genotypes.notes)


@pytest.mark.parametrize(
    ("calls", "codes"), [("AHH", [0, 1, 1]), ("BDH", [0, 2, 1]), ("123", [0, 1, 2]), ("ABU", [0, 2, -1])]
)
def test_a_cross_needs_no_positions_or_ids(write, calls, codes):
    path = write(
        "y,m1,m2\n,4,5\n" + "".join(f"{y},{call},{call}\n" for y, call in zip(["", 2, 3], calls, strict=True))
    )
    assert decoded(path)[1].tolist() == [codes, codes]
    assert gx.read_genotypes(path).samples.tolist() == ["1", "2", "3"]


def test_a_table_whose_first_cell_is_empty_is_no_cross(write):
    assert decoded(write("age,rs1,rs2,class\n,1,1,1\n30,0,2,0\n30,1,1,1\n"))[1].tolist() == [
        [1, 0, 1],
        [1, 2, 1],
    ]


def test_a_male_has_one_x_and_positions_survive_saving(write, tmp_path):
    save_variants(gx.read_genotypes(write(CROSS)), tmp_path / "a.gxg")
    features = snps_of(tmp_path / "a.gxg")
    assert features.codes[3].tolist() == [1, 1, 0, 0]
    assert features.table["cm"].tolist() == [0, 12.5, 3, 40]
    assert features.table["start"].isna().all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (recoded(CROSS, "1,2,3,4"), "cross of two lines"),
        (CROSS.replace("a,A", "a,Z"), "with the calls -, A, B, C, H, Z"),
        (CROSS.replace("1,1,23", "1,,23"), "m2 lacks a name or a chromosome"),
        (CROSS.replace("m2", "m1"), "names m1 more than once"),
        (CROSS.replace("12.5", "12x"), "marker m2.*'12x' is not a plain number"),
        (CROSS + "1,1,e,A\n", "line 8 has 4 cells"),
    ],
    ids=range(6),
)
def test_a_faulty_cross_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        gx.read_genotypes(write(text))


def test_the_listeria_cross_maps_survival_to_chromosomes_5_and_13(public_data):
    genotypes = gx.read_genotypes(public_data / "other_tools/rqtl_listeria.csv")
    trait = gx.read_trait(genotypes, "T264")
    result = gx.scan(gx.snp_features(genotypes, trait), trait, order=1, n_permutations=0, folds=0)
    chrom = result.features.set_index("feature")["chrom"]
    assert set(chrom[result.table["feature_1"][:5]]) == {"5", "13"}


HAPMAP = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode a b c d\n"


def hapmap(*markers):
    rows = (
        f"m{at} {text.replace(' ', f' 24 {at + 1} + NA NA NA NA NA NA ', 1)}\n"
        for at, text in enumerate(markers)
    )
    return (HAPMAP + "".join(rows)).replace(" ", "\t")


@pytest.mark.parametrize(
    "marker",
    [
        *(
            f"{a}/{b} {a} {both} {b} N"
            for both, (a, b) in zip("RYSWKM", ["AG", "TC", "GC", "AT", "GT", "CA"], strict=True)
        ),
        *["A/G AA GA GG NN", "A/G aa ag gg --", "A/G A/A A/G G/G AN", "NA A R G -", "T/C AA AG GG NA"],
        *["+/- + 0 - N", "A/- AA A- -- NN", "A/G A R G 0"],
    ],
)
def test_hapmap_calls_count_the_second_allele(write, marker):
    sites, codes = decoded(write(hapmap(marker)))
    assert codes.tolist() == [[0, 1, 2, -1]]
    assert sites[["chrom", "pos", "id"]].tolist() == [("24", 1, "m0")]


def test_a_third_hapmap_allele_is_a_variant_of_its_own(write):
    sites, codes = decoded(write(hapmap("A/G/T A R K T").replace("\t", " ")))
    assert (sites["alt"].tolist(), codes.tolist()) == (["G", "T"], [[0, 1, 1, 0], [0, 0, 1, 2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (hapmap("A/G A R 2 N"), "line 2: '2' is not a HapMap call"),
        (hapmap("A/G A R G"), "14 columns where 15"),
        (HAPMAP, "no markers"),
    ],
    ids=range(3),
)
def test_a_faulty_hapmap_file_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        gx.read_genotypes(write(text))


TABLE = "id,rs1,rs2,rs3\na,0,1,2\nb,1,0,0\nc,0,0,1\nd,2,1,0\n"
BP, CM = [5_000_000, 7_500_000], [1.5, 20]


@pytest.mark.parametrize(
    ("name", "text", "bp", "cm"),
    [
        ("a.map", "1 rs1 0 5000000\n1 rs2 0 7500000\n", BP, None),
        ("a.bim", "chr1 rs1 1.5 5000000 A G\nchr1 rs2 20 7500000 A G\n", BP, CM),
        ("a.txt", "rs2, 7500000, 1\nrs1, 5000000, 1\nrs9, 1, 2\n", BP, None),
        ("a.tsv", "SNP\tChromosome\tPosition\nrs1\t1\t5e6\nrs2\t1\t7500000\n", BP, None),
        ("gmap.csv", "marker,chr,pos\nrs1,1,1.5\nrs2,1,20\n", None, CM),
        ("pmap.csv", "marker,chr,pos\nrs1,1,5\nrs2,1,7.5\n", BP, None),
        ("r.csv", '"","chr","pos"\n"rs1","1",1.5\n"rs2","1",20\n', None, CM),
        ("b.csv", "Locus;Chr;cM;Mb\nrs1;1;1,5;5\nrs2;1;20;7,5\n", BP, CM),
    ],
)
def test_a_map_places_a_tables_markers(tmp_path, write, name, text, bp, cm):
    (tmp_path / name).write_text(text)
    table = snps_of(write(TABLE), map=tmp_path / name).table
    assert table["chrom"].fillna("").tolist() == ["1", "1", ""]
    assert table["start"].dropna().tolist() == (bp or [])
    np.testing.assert_array_equal(table.get("cm", []), [*cm, np.nan] if cm else [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 x 0 5\n1 y 0 6\n", "lists none of the genotypes' markers"),
        ("marker,chr\nrs1,1\n", "needs a marker, a chromosome and a position"),
        ("marker,chr,bp\nrs1,1,5\nrs1,2,5\n", "several positions for rs1"),
        ("marker,chr,bp\nrs1,1,5\nrs2,1,far\n", "'far' is not a plain number"),
    ],
)
def test_a_faulty_map_is_refused(tmp_path, write, text, message):
    (tmp_path / "map.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        gx.read_genotypes(write(TABLE), map=tmp_path / "map.txt")
