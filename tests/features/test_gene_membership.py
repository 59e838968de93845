"""Which gene a variant lands in, for inputs that invite the wrong answer."""

import pytest

from gxgscan.errors import InputError
from gxgscan.features import collapse, join_features
from gxgscan.features.snps import snp_features
from gxgscan.io.builds import stated_build
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.traits import trait_from_values
from gxgscan.qc import QcSettings
from tests.features.cohorts import burdens, write_vcf
from tests.genotypes.helpers import run

STOP, SILENT = "stop_gained|HIGH", "synonymous_variant|LOW"
THREE = ["1 100 rs1 A G . 1000", "1 200 rs2 C T . 0100", "1 300 rs3 G A . 0010"]
GENE_LINE = "{}\ts\tgene\t{}\t{}\t.\t+\t.\t{}\n"
GRCH37 = "##contig=<ID=1,length=249250621>"


@pytest.fixture
def genes(tmp_path):
    def genes(records, files=None, *, header=None, as_bed=False, **options):
        path = write_vcf(tmp_path / "cohort.vcf", records, len(records[0].split()[-1]))
        if header:
            path.write_text(path.read_text().replace("#CHROM", f"{header}\n#CHROM"))
        if as_bed:
            run("plink2", "--vcf", path, "--make-bed", "--out", tmp_path / "cohort")
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text)
            options.setdefault("genes", []).append(tmp_path / name)
        genotypes = read_genotypes(tmp_path / "cohort.bed" if as_bed else path, threads=1)
        trait = trait_from_values([n % 2 for n in range(len(genotypes.samples))], samples=genotypes.samples)
        return collapse(genotypes, trait, **{"max_maf": 0.2, "qc": QcSettings()} | options)

    return genes


def y_rnas(*ids):
    sites = ["1 100 . A G ANN={} 1000", "2 100 . A G ANN={} 0100", "3 100 . A G ANN={} 0010"]
    return [site.format(f"G|{STOP}|Y_RNA|{key}") for site, key in zip(sites, ids, strict=True)]


BY_ID = {"Y_RNA_e1": "1000", "Y_RNA_e2": "0100", "Y_RNA_e3": "0010"}
BY_CHROMOSOME = {"Y_RNA_chr1": "1000", "Y_RNA_chr2": "0100", "Y_RNA_chr3": "0010"}


def test_a_symbol_with_three_ids_is_three_genes(genes, tmp_path):
    records = y_rnas("e1", "e2", "e3")
    assert burdens(genes(records)) == BY_ID
    assert burdens(genes(y_rnas("", "", ""), genes=write_vcf(tmp_path / "sites.vcf", records))) == BY_ID
    assert burdens(genes([f"1 {n}00 {each[6:]}" for n, each in enumerate(records, 1)])) == BY_ID


@pytest.mark.parametrize("key", ["", "Y_RNA"])
def test_a_symbol_without_ids_on_three_chromosomes_is_three_genes(genes, key):
    assert burdens(genes(y_rnas(key, key, key))) == BY_CHROMOSOME


@pytest.mark.parametrize(
    ("header", "line", "expected"),
    [
        ("", "chr{0} 50 150 Y_RNA\n", BY_CHROMOSOME),
        ("", "Y_RNA NR_{0} chr{0} + 50 150 50 150 1 50, 150,\n", BY_CHROMOSOME),
        ("", "e{0} {0} 50 150 + Y_RNA\n", BY_ID),
        ("gene_id symbol chrom start end\n", "e{0} Y_RNA {0} 50 150\n", BY_ID),
        ("gene gene_id variant\n", "Y_RNA e{0} {0}:100:A:G\n", BY_ID),
    ],
)
def test_gene_files_keep_namesakes_apart(genes, header, line, expected):
    files = {"genes.txt": header + "".join(map(line.format, (1, 2, 3)))}
    assert burdens(genes(y_rnas("e1", "e2", "e3"), files, scheme="functional")) == expected


def test_a_genes_name_does_not_depend_on_qc(genes):
    first, second, _ = y_rnas("e1", "e2", "e3")
    assert burdens(genes([first, second.replace("0100", "1111")])) == {"Y_RNA_e1": "1000"}


def test_one_gene_under_two_databases_ids_stays_one(genes):
    both = f"1 100 . A G ANN=G|{STOP}|LDLR|ENSG1,G|{SILENT}|LDLR|3949 1000"
    features = genes([both, f"1 200 . A G ANN=G|{STOP}|LDLR|3949 0100"], scheme="functional")
    assert burdens(features) == {"LDLR": "1100"}


def test_copies_on_other_haplotypes_do_not_rename_a_gene(genes):
    gff = GENE_LINE.format(1, 50, 150, "ID=g1;Name=A") + GENE_LINE.format("NT_1.1", 5, 9, "ID=g2;Name=A")
    assert burdens(genes(THREE, {"a.gff": gff})) == {"A": "1000"}
    assert burdens(genes(THREE, {"a.bed": "chr1 50 150 A\nchr1_alt 5 9 A\n"})) == {"A": "1000"}


def test_a_listed_set_may_span_chromosomes(genes):
    features = genes(y_rnas("", "", ""), {"sets": "pathway 1:100_A/G 2:100_A/G\n"})
    assert burdens(features) == {"pathway": "1100"}
    assert "several chromosomes under one name for pathway" in features.counts["notes"][-1]


def test_two_genes_joined_by_an_ampersand_each_get_the_variant(genes):
    records = [f"1 100 rs1 A G ANN=G|{STOP}|A&B|a&b 1000", f"1 200 rs2 A G ANN=G|{STOP}|B|b 0100"]
    assert burdens(genes(records)) == {"A": "1000", "B": "1100"}
    assert burdens(genes(records, {"t": "gene,variant\nA&B,rs1\nB,rs2\n"})) == {"A": "1000", "B": "1100"}


@pytest.mark.parametrize("name", ["A", "A(ENSG1)", "ENSG1", "ENSG1.12"])
def test_a_gene_never_takes_its_neighbours_consequence(genes, name):
    records = [
        f"1 100 . A G ANN=G|{SILENT}|A|ENSG1,G|{STOP}|B|ENSG2 1000",
        f"1 200 . A G ANN=G|{STOP}|A|ENSG1 0100",
    ]
    assert burdens(genes(records, {"a.bed": f"1 0 300 {name}\n"}, scheme="functional")) == {name: "0100"}


@pytest.mark.parametrize("variant", ["rs1", "1:100", "1:100:G:A"])
def test_a_bed_whose_first_allele_is_the_major_keeps_its_consequences(genes, variant):
    records, files = ["1 100 rs1 A G . 1222", THREE[1]], {"anno": f"{variant} A LoF\nrs2 A LoF\n"}
    assert burdens(genes(records, files, as_bed=True, scheme="functional")) == {"A": "1100"}


def test_a_known_ref_allele_still_takes_no_consequence(genes):
    records = ["1 100 rs1 A G . 1222", THREE[1]]
    for variant, as_bed in [("rs1", False), ("1:100:A:G", True)]:
        files = {"anno": f"{variant} A LoF\nrs2 A LoF\n"}
        assert burdens(genes(records, files, as_bed=as_bed, scheme="functional")) == {"A": "0100"}


def test_a_deletion_is_in_the_regions_that_bcftools_finds_it_in(genes, tmp_path):
    records = ["1 97 short CAA C . 1000", "1 99 del ATT A . 0100", "1 99 ins A ATT . 0010"]
    features = genes([*records, "1 150 in C T . 0001"], {"a.bed": "1\t99\t200\tA\n"})
    run("bcftools", "view", "-Oz", "-o", tmp_path / "a.vcf.gz", tmp_path / "cohort.vcf")
    run("bcftools", "index", tmp_path / "a.vcf.gz")
    run(
        "bcftools",
        "query",
        "-R",
        tmp_path / "a.bed",
        "-f%ID\n",
        "-o",
        tmp_path / "ids",
        tmp_path / "a.vcf.gz",
    )
    assert features.variants["variant"].tolist() == (tmp_path / "ids").read_text().split() == ["del", "in"]


def test_a_provisional_ref_does_not_turn_a_deletion_into_an_insertion(genes):
    records = ["1 99 del A ATT . 1222", "1 99 ins ATT A . 2122"]
    assert burdens(genes(records, {"a.bed": "1 99 200 A\n"}, as_bed=True)) == {"A": "1000"}


@pytest.mark.parametrize(
    "other", ['source_gene_name "X";', 'havana_gene "X"; ref_gene_id "Y";', 'note "a gene family; gene X";']
)
def test_only_a_gtfs_own_attributes_name_the_gene(genes, other):
    gtf = GENE_LINE.format(1, 50, 150, f'gene_id "g1"; {other}')
    gtf += GENE_LINE.format(1, 151, 250, f'gene_id "g2"; gene_name "B"; {other}')
    assert burdens(genes(THREE, {"a.gtf": gtf})) == {"g1": "1000", "B": "0100"}


@pytest.mark.parametrize(
    "text",
    [
        GENE_LINE.format("NC_000001.11", 50, 150, "ID=gene-A;Name=A"),
        "NC_000001.11 50 150 A\n",
        "A NC_000001.11:100:A:G\n",
        "A NC_000001:100:A:G\n",
        "A 1:100:a:g\n",
        "gene chrom pos ref alt\nA 1 100 a g\n",
        "Genenames SNPnames Chromosome Position\nA rs1 1 100\n",
    ],
)
def test_other_spellings_of_a_variant_match(genes, text):
    assert burdens(genes(THREE, {"genes": text})) == {"A": "1000"}


def test_a_contig_may_have_an_underscore_and_a_number(genes):
    assert burdens(genes(["scaffold_12 100 . A G . 1000"], {"g": "A scaffold_12:100:A:G\n"})) == {"A": "1000"}


@pytest.mark.parametrize("text", ["NC_037328.1 50 150 A\n", "A NC_037328.1:100:A:G\n"])
def test_unknown_chromosome_names_are_not_blamed_on_the_build(genes, text):
    with pytest.raises(InputError, match=r"share no chromosome. It has NC_037328.1; the genotypes have 1\."):
        genes(THREE, {"genes": text})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.gtf", "#!genome-build GRCh38.p13\n" + GENE_LINE.format(1, 50, 150, 'gene_id "A";')),
        ("a.gff3", "##gff-version 3\n##genome-build NCBI GRCh38\n" + GENE_LINE.format(1, 50, 150, "ID=A")),
        ("a.bed", "track name=genes db=hg38\n1 50 150 A\n"),
        ("b.bed", "NC_000001.11 50 150 A\n"),
        ("glist-hg38", "1 50 150 A\n"),
        ("groups.GRCh38.txt", "A 1:100:A:G\n"),
    ],
)
def test_a_gene_file_of_another_build_is_refused(genes, name, text):
    with pytest.raises(InputError, match=r"build GRCh38.* genotypes are on GRCh37"):
        genes(THREE, {name: text}, header=GRCH37)
    assert burdens(genes(THREE, {name: text}, header="##reference=file:///hg38.fa")) == {"A": "1000"}


def test_sites_and_scores_of_another_build_are_refused(genes, tmp_path):
    records = y_rnas("e1", "e2", "e3")
    sites = write_vcf(tmp_path / "sites.vcf", records)
    sites.write_text(sites.read_text().replace("#CHROM", "##reference=GRCh38.fa\n#CHROM"))
    (tmp_path / "cadd").write_text("## CADD GRCh38-v1.6\n#Chrom Pos PHRED\n1 100 30\n")
    scores = {"scheme": "conservation", "conservation": tmp_path / "cadd", "threshold": 1}
    for options in ({"genes": sites}, scores):
        with pytest.raises(InputError, match=r"build GRCh38.* genotypes are on GRCh37"):
            genes(records, header=GRCH37, **options)


@pytest.mark.parametrize(("name", "text"), [("hg38_ids", "A rs1\n"), ("hg38ToHg19.bed", "1 50 150 A\n")])
def test_ids_and_lifted_files_fit_any_build(genes, name, text):
    assert burdens(genes(THREE, {name: text}, header=GRCH37)) == {"A": "1000"}


def test_contigs_decide_a_vcfs_build_before_its_other_lines():
    assert stated_build(["##reference=hg38.fa", GRCH37]) == "GRCh37"
    assert stated_build(["##contig=<ID=22,assembly=b37>", "##reference=hg38.fa"]) == "GRCh37"
    assert stated_build(["##bcftools_viewCommand=view hg38.vcf", "##reference=/lab37/cow.fa"]) is None


@pytest.mark.parametrize(("categories", "expected"), [("NULL", "0010"), ("LoF,NULL", "1010")])
def test_regenies_null_category_holds_the_variants_without_annotation(genes, categories, expected):
    files = {"sets": "A 1 100 rs1,rs2,rs3\n", "anno": "rs1 A LoF\nrs2 A missense\n"}
    assert burdens(genes(THREE, files | {"m": f"M {categories}\n"}, scheme="functional")) == {"A": expected}
    assert burdens(genes(THREE, files, scheme="functional", classes=categories)) == {"A": expected}


@pytest.mark.parametrize("domain", ["", "head "])
def test_regenies_annotations_may_have_several_columns_of_weights(genes, domain):
    files = {"anno": f"rs1 A {domain}LoF 1 0.1 2\nrs2 A {domain}missense 0 0.9 NA\n"}
    assert burdens(genes(THREE, files, scheme="functional", classes="LoF")) == {"A": "1000"}
    first, options = 4 + bool(domain), {"scheme": "conservation", "threshold": 0.5}
    for column, expected in enumerate(["1000", "0100", "1000"], first):
        assert burdens(genes(THREE, files, score_column=str(column), **options)) == {"A": expected}
    for column in (None, "3"):
        with pytest.raises(InputError, match=f"`score_column`, by number: column {first} or {first + 1} or"):
            genes(THREE, files, score_column=column, **options)


def test_a_gene_tables_weights_are_chosen_by_name(genes):
    files = {"t": "gene variant weight revel\nA rs1 1 0\nA rs2 0 1\n"}
    features = genes(THREE, files, scheme="conservation", threshold=1, score_column="REVEL")
    assert burdens(features) == {"A": "0100"}


def test_lists_of_classes_add_up_and_each_class_is_counted(genes):
    files = {"anno": "rs1 A LoF\nrs2 A missense\nrs3 A odd\n"}
    features = genes(THREE, files, scheme="functional", classes=["LoF,stop_lost", "odd"])
    assert burdens(features) == {"A": "1010"}
    assert features.counts["notes"][-1].endswith("LoF 1, stop_lost 0, odd 1.")


def test_each_file_says_how_many_of_its_entries_matched(genes, tmp_path):
    (tmp_path / "scores").write_text("chrom pos ref alt score\n1 100 a g 3\n1 200 c t 3\n1 900 a g 3\n")
    files = {"a.bed": "1 50 150 A\n1 500 600 Z\n", "list": "B rs2 rs3 rs9\n"}
    features = genes(THREE, files, scheme="conservation", conservation=tmp_path / "scores", threshold=1)
    assert features.counts["notes"][-3:] == [
        f"{tmp_path / 'a.bed'}: 1 of its 2 genes hold a variant of the genotypes.",
        f"{tmp_path / 'list'}: 2 of its 3 variants were matched in the genotypes.",
        f"2 of the genes' 3 rare variants have a score in {tmp_path / 'scores'}.",
    ]


def test_one_file_without_a_match_among_several_is_an_error(genes):
    files = {"good": "A rs1 rs2\n", "bad": "B rs8 rs9\n"}
    with pytest.raises(InputError, match=r"bad: 0 of its 2 variants.*`min_match=0`"):
        genes(THREE, files)
    assert burdens(genes(THREE, files, min_match=0)) == {"A": "1100"}


def test_features_state_their_call_rates_and_each_variants_carriers(genes, tmp_path):
    rare = genes(
        ["1 100 rs1 A G . 1000", "1 200 rs2 C T . .100", "1 300 rs3 G A . 1.2."], {"g": "A rs1 rs2\n"}
    )
    genotypes = read_genotypes(tmp_path / "cohort.vcf")
    trait = trait_from_values([1, 0, 1, 0], samples=genotypes.samples[::-1])
    joined = join_features(rare, snp_features(genotypes, trait, qc=QcSettings(maf=0.2)))
    assert dict(joined.table[["feature", "call_rate"]].to_numpy()) == {"A": 0.875, "rs3": 0.5}
    assert joined.minor_counts.toarray().tolist() == [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
