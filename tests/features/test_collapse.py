import json
import pickle

import pytest

from gxgscan.errors import InputError
from gxgscan.features import collapse, gene_variants, join_features
from gxgscan.features.snps import snp_features
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.traits import read_trait
from gxgscan.qc import QcSettings
from tests.features.cohorts import burdens, open_cohort, write_vcf

MISSENSE, STOP, SILENT = "missense_variant|MODERATE", "stop_gained|HIGH", "synonymous_variant|LOW"
UPSTREAM = "upstream_gene_variant|MODIFIER"
RECORDS = [
    f"chr1 100 rs1 A G GERP=0.9;ANN=G|{SILENT}|A|a,G|{STOP}|A|a,G|{UPSTREAM}|B|b 11000000",
    f"chr1 200 rs2 C T GERP=0.2;ANN=T|{SILENT}|A|a,T|{MISSENSE}|B|b 01100.00",
    f"chr1 300 rs3 GAA GA,G GERP=0.1,2;ANN=GA|{STOP}|B|b,G|{SILENT}|B|b 0001b000",
    f"chr1 400 rs4 T C ANN=C|{STOP}|B|b 22222221",
    f"chr1 500 rs5 A C ANN=C|{STOP}|A|a 11111100",
    "chr1 600 rs6 A C ANN=C|intergenic_region|MODIFIER|B-C|b-c 00000010",
    f"chr2 100 . A T GERP=3;ANN=T|{MISSENSE}|C|c 00000200",
]
MAF = {"A": "11100000", "B": "01111001", "C": "00000100"}
FUNCTIONAL = {"A": "11000000", "B": "01110000", "C": "00000100"}
SAIGE = """A var 1:100:A:G 1:200:C:T 1:500:A:C
A anno lof synonymous lof
B var 1:100:A:G 1:200:C:T 1:300:GA:G 1:300:GAA:G 1:400:T:C
B anno upstream missense lof synonymous lof
C var 02:100:A:T
C anno missense
"""


@pytest.fixture
def run(tmp_path):
    genotypes, trait = open_cohort(tmp_path, RECORDS)

    def run(files=None, function=collapse, **options):
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text)
            options.setdefault("genes", []).append(tmp_path / name)
        return function(genotypes, trait, **{"max_maf": 0.2, "qc": QcSettings()} | options)

    return run


def test_maf_burdens_in_two_and_three_bins(run):
    assert burdens(run()) == MAF
    assert burdens(run(bins=3)) == {"A": "12100000", "B": "01111001", "C": "00000200"}


def test_a_variant_at_the_frequency_limit_is_not_rare(run):
    assert burdens(run(max_maf=0.125)) == {"B": "00011001"}


def test_a_variant_counts_once_per_gene_with_its_worst_consequence(run):
    variants = run().variants
    assert variants[["feature", "pos", "consequence"]].to_numpy().tolist() == [
        ["A", 100, "stop_gained"],
        ["A", 200, "synonymous_variant"],
        ["B", 200, "missense_variant"],
        ["B", 300, "stop_gained"],
        ["B", 300, "synonymous_variant"],
        ["B", 400, "reference_allele"],
        ["C", 100, "missense_variant"],
    ]


def test_every_variant_is_accounted_for(run):
    features = run(scheme="functional", classes="HIGH")
    counts = features.counts
    assert counts["variants_not_collapsed"] == {"consequence not among those counted": 4, "in no gene": 1}
    assert (counts["variants_read"], counts["variants_in_genes"], counts["genes"]) == (8, 2, 2)
    assert features.excluded["kind"].value_counts().to_dict() == {"variant": 6, "feature": 1}
    assert json.loads(json.dumps([counts, features.settings])) == [counts, features.settings]


@pytest.mark.parametrize(
    "files",
    [
        {"groups": SAIGE},
        {"a.bed": "1\t99\t200\tA\n1\t199\t400\tB\n1\t250\t350\tB\n2\t0\t100\tC\n"},
        {"ids": "A rs1\nA rs2\nA rs1\nB rs2\nB rs3\nB rs4\nC chr2-100-A-T\n"},
    ],
)
def test_gene_files_agree_with_the_annotation(run, files):
    assert burdens(run(files, bins=3)) == burdens(run(bins=3))
    assert burdens(run(files, scheme="functional")) == FUNCTIONAL


def test_a_sites_only_vcf_annotates_bare_genotypes(tmp_path):
    sites = write_vcf(tmp_path / "sites.vcf", RECORDS)
    bare = [" ".join([*record.split()[:5], ".", record.split()[-1]]) for record in RECORDS]
    cohort = open_cohort(tmp_path, bare)
    options = {"genes": sites, "max_maf": 0.2, "qc": QcSettings()}
    assert burdens(collapse(*cohort, **options)) == MAF
    assert burdens(collapse(*cohort, scheme="functional", **options)) == FUNCTIONAL


def test_a_consequence_follows_its_allele_when_ref_and_alt_are_swapped(run):
    features = run({"groups": "X var 1:100:G:A 1:400:C:T\nX anno lof lof\n"}, scheme="functional")
    assert burdens(features) == {"X": "00000001"}


def test_a_region_of_the_users_own_takes_the_worst_consequence(run):
    assert burdens(run({"a.bed": "1 150 250 mine\n"}, scheme="functional")) == {"mine": "01100000"}


def test_classes_and_masks(run):
    assert burdens(run(scheme="functional", classes=["synonymous"])) == {"A": "01100000", "B": "00001000"}
    assert burdens(run({"groups": SAIGE}, scheme="functional", classes="Upstream")) == {"B": "11000000"}
    files = {"groups": SAIGE, "a.masks": "M1 lof\nM2 lof,missense\n"}
    assert burdens(run(files, scheme="functional", mask="M1")) == {"A": "11000000", "B": "00010000"}
    assert burdens(run(files, scheme="functional", mask="M2")) == FUNCTIONAL


def test_conservation_by_threshold_and_by_summed_score(run, tmp_path):
    (tmp_path / "scores").write_text(
        "chrom pos ref alt x\n1 100 A G 0.9\n1 200 C T 0.2\n1 300 GAA G 2\n2 100 A T 3\n"
    )
    for source in ("GERP", tmp_path / "scores"):
        options = {"scheme": "conservation", "conservation": source}
        assert burdens(run(threshold=0.9, **options)) == {"A": "11000000", "B": "00001000", "C": "00000100"}
        assert burdens(run(cut_points=[0.5, 1.1], **options)) == {
            "A": "12000000",
            "B": "00002000",
            "C": "00000200",
        }


def test_a_group_files_weights_count_only_when_asked(run):
    files = {"groups": "A var rs1 rs2\nA weight 0.1 5\n"}
    assert burdens(run(files)) == {"A": MAF["A"]}
    assert burdens(run(files, scheme="conservation", threshold=1)) == {"A": "01100000"}


def test_effect_based_candidates_line_up_with_the_variants(run):
    features = run(scheme="effect")
    assert burdens(features) == MAF
    assert features.selector.minor_counts.sum(axis=1).tolist() == features.variants["mac"].tolist()
    assert features.selector.minor_counts.min() == 0
    assert features.selector.starts.tolist() == [0, 2, 6, 7]


def test_within_a_gene_the_features_are_its_variants_or_domains(run):
    features = run(within_gene=True)
    assert features.table["group"].tolist() == ["A", "A", "B", "B", "B", "B"]
    assert burdens(features)["A:rs2"] == burdens(features)["B:rs2"] == "01100000"
    assert features.counts["features_dropped"] == {"alone in its gene": 1}
    domains = {"annotation": "rs1 A head lof\nrs2 A tail lof\nrs3 A tail lof\n"}
    assert burdens(run(domains, within_gene=True)) == {"A:head": "11000000", "A:tail": "01111000"}


def test_gene_variants_are_those_that_collapse_sums(run):
    variants, members = run(function=gene_variants, scheme="functional")
    assert members["gene"].tolist() == ["A", "B", "B", "C"]
    assert variants.table["pos"].iloc[members["row"]].tolist() == [100, 200, 300, 100]


def test_burdens_join_common_snps(run, tmp_path):
    snps = snp_features(*open_cohort(tmp_path, RECORDS), qc=QcSettings(maf=0.2))
    assert burdens(join_features(run(), snps)) == MAF | {"rs5": "11111100"}
    with pytest.raises(InputError, match="Both sets have a feature called A"):
        join_features(run(), run())


def test_features_are_remade_with_the_frequencies_of_fewer_samples(run, tmp_path):
    genotypes, trait = open_cohort(tmp_path, RECORDS)
    joined = join_features(run(), snp_features(genotypes, trait, qc=QcSettings(maf=0.2)))
    remade = pickle.loads(pickle.dumps(joined.remake))(trait.for_samples(trait.samples[:4]))
    assert burdens(remade) == {"B": "0001", "rs1": "1100", "rs2": "0110"}


def test_a_gene_file_may_cover_far_more_than_the_genotypes(run):
    others = "".join(f"G{n} 9:{n}_A/G rs9{n}\n" for n in range(100))
    assert burdens(run({"groups": "A 1:100_A/G rs2\n" + others}, min_match=0.9)) == {"A": MAF["A"]}


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({"g": "A 1:101_A/G 1:201_C/T\n"}, {}, r"1:101_A/G.*1:100:A:G \(rs1\).*genome build"),
        ({"g": "A " + " ".join(f"1:{n}_A/G" for n in range(100, 150))}, {"min_match": 0.2}, "matches 1 of"),
        ({"a.bed": "7 100 200 A\n"}, {}, "share no chromosome. It has 7; the genotypes have 1, 2"),
        ({"a.bed": "1 700 800 A\n"}, {}, "A at 1:701-800.*genome build"),
        ({"regions.txt": "1 100 200 A\n"}, {}, "may be BED or a PLINK gene list"),
        ({"g": "rs1 A odd\nrs2 A odd\n"}, {"scheme": "functional"}, "odd is not known"),
        ({"g": SAIGE, "a.masks": "M1 lof\nM2 missense\n"}, {"scheme": "functional"}, "`mask`: M1, M2"),
        ({"g": SAIGE, "a.masks": "M1 lof\n"}, {}, "no effect without `scheme=.functional"),
        (
            {"g": SAIGE, "a.masks": "M1 lof\nM2 missense\n"},
            {},
            "Add that and a `mask` .M1, M2",
        ),
        ({}, {"scheme": "functional", "classes": "misense"}, "'misense', in `classes`, is no impact"),
        ({}, {"scheme": "conservation", "conservation": "GERP"}, "`threshold`"),
        ({}, {"scheme": "conservation", "conservation": "phyloP", "threshold": 1}, "neither a file nor"),
        ({}, {"scheme": "conservation", "conservation": "GERP", "threshold": 9}, "score too low"),
        ({}, {"scheme": "conservation", "conservation": "GERP", "cut_points": [2, 1]}, "rising"),
        ({}, {"threshold": 1}, "no effect without `scheme=.conservation"),
        ({}, {"scheme": "effect", "within_gene": True}, "nothing to choose"),
        ({}, {"bins": 4}, "2 or 3"),
        ({}, {"max_maf": 1}, "at most 0.5"),
    ],
)
def test_what_cannot_be_collapsed_names_the_cause(run, files, options, cause):
    with pytest.raises(InputError, match=cause):
        run(files, **options)


def test_genes_of_a_table_without_positions_have_none(tmp_path):
    (tmp_path / "table").write_text("rs1,rs2,Class\n1,0,1\n0,1,0\n0,0,0\n")
    (tmp_path / "groups").write_text("A rs1\nB rs2\n")
    genotypes = read_genotypes(tmp_path / "table")
    features = collapse(genotypes, read_trait(genotypes), genes=tmp_path / "groups", max_maf=0.2)
    assert burdens(features) == {"A": "100", "B": "010"}
    assert features.table[["chrom", "start", "end"]].isna().all(axis=None)


def test_alleles_coded_one_and_two_match_by_position(run):
    assert burdens(run({"groups": "A\t1:100_1/2\t1:200_1/2\n"})) == {"A": MAF["A"]}


def test_an_id_that_names_two_places_is_refused(tmp_path):
    cohort = open_cohort(tmp_path, ["1 100 rs1 A G . 1000", "2 100 rs1 A G . 0100"])
    (tmp_path / "groups").write_text("A rs1\n")
    with pytest.raises(InputError, match="variants at different places"):
        collapse(*cohort, genes=tmp_path / "groups", max_maf=0.2)


def test_an_insertion_is_not_taken_for_the_common_deletion_at_its_place(tmp_path):
    cohort = open_cohort(tmp_path, ["1 100 . A AT . 1000", "1 100 . AT A . 0111", "1 200 . C G . 0001"])
    (tmp_path / "groups").write_text("A 1:100_AT/A 1:200_C/G\n")
    assert burdens(collapse(*cohort, genes=tmp_path / "groups", max_maf=0.2)) == {"A": "0001"}


@pytest.mark.parametrize("make_features", [collapse, snp_features])
def test_a_path_in_place_of_what_it_holds_names_its_reader(tmp_path, make_features):
    (tmp_path / "table").write_text("rs1,rs2,Class\n1,0,1\n0,1,0\n0,0,0\n")
    genotypes = read_genotypes(tmp_path / "table")
    with pytest.raises(InputError, match=r"read_genotypes.*got a str"):
        make_features("cohort.vcf.gz", read_trait(genotypes))
    with pytest.raises(InputError, match=r"read_trait.*got a str"):
        make_features(genotypes, "people.tsv")
