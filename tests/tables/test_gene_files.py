import pandas as pd
import pytest
from hypothesis import given, strategies as st

from gxgscan.errors import InputError
from gxgscan.io.genes import read_gene_files
from gxgscan.io.regions import read_regions
from gxgscan.io.variants import merge_overlaps, variants_in_intervals


def tabs(text):
    return text.replace("|", "\t")


REGION_FILES = {
    "a.bed": tabs('track name="my genes"\n1|99|200|A|0|+\nX|9|20|B|0|-\n'),
    "b.BED": "My genes\r\n\r\n1;99;200;A\r\nX;9;20;B\r\n",
    "glist-hg38": "1 100 200 A\nX 10 20 B\n",
    "magma.loc": "11 1 100 200 + A\n12 X 10 20 - B\n",
    "named.csv": "Genes,,,\nEnd,Gene name,Chr,Start\n200.0,A,1.0,1e+02\n20,B,X,10\n",
    "ucsc.txt": tabs("#chrom|chromStart|chromEnd|name\n1|99|200|A\nX|9|20|B\n"),
    "refFlat.txt": tabs("A|NM_1|1|+|99|200|99|200|1|99,|200,\nB|NM_2|X|-|9|20|9|20|1|9,|20,\n"),
    "a.gtf": tabs(
        '#!genome-build x\n1|s|gene|100|200|.|+|.|gene_id "g1"; gene_name "A";\n'
        '1|s|exon|100|120|.|+|.|gene_id "g1"; transcript_id "t1";\n'
        'X|s|exon|18|20|.|-|.|gene_id "B"; transcript_id "t2";\n'
        'X|s|exon|10|12|.|-|.|gene_id "B"; transcript_id "t2";\n'
    ),
    "a.gff3": tabs(
        "##gff-version 3\n1|s|region|1|999|.|+|.|ID=chr1;Name=1\n1|s|gene|100|200|.|+|.|ID=g1;Name=%41\n"
        "1|s|mRNA|100|200|.|+|.|ID=t1;Parent=g1;Name=A-1\nX|s|ncRNA_gene|10|20|.|-|.|ID=B\n##FASTA\n>1\nACGT\n"
    ),
}
GROUP_FILES = [
    tabs("A|1:5_A/G|1:6_C/T\nB|1:7_G/T\n"),
    tabs("A|1|5|6|1:5_A/G|1:6_C/T\nB|1|7|7|1:7_G/T\n"),
    "A,1:5_A/G,1:6_C/T\nB,1:7_G/T,\n",
    "A var 1:5_A/G 1:6_C/T\nA anno lof lof\nB var 1:7_G/T\nB anno lof\n",
    "A 1:5_A/G 1:6_C/T\nB 1:7_G/T",
    "A 1 5 1:5_A/G,1:6_C/T\nB 1 7 1:7_G/T\n",
    "1:5_A/G A lof\n1:6_C/T A lof\n1:7_G/T B lof\n",
    "A 1:5_A/G\nA 1:6_C/T\nB 1:7_G/T\n",
    "1:5_A/G;A\n1:6_C/T;A\n1:7_G/T;B\n",
    "\ufeffMy groups\n\nVariant,Gene\n1:5_A/G,A\n1:6_C/T,A\n1:7_G/T,B\n1:8_G/T,NA\n",
]


@pytest.mark.parametrize("name", REGION_FILES)
def test_every_region_format_counts_from_one(write, name):
    files = read_gene_files(write(REGION_FILES[name], name))
    assert files.regions == [("A", "1", 100, 200), ("B", "X", 10, 20)]
    assert not files.start_in_doubt


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.bed", "1 1e+05 2e+05\nX 9 10 named\n"),
        ("a.txt", "Top 100 regions\nchrom start end\n1 100001 200000\nX 10\n"),
        ("b.txt", "1:100001-200000\n# a comment\nX:10\n"),
    ],
)
def test_regions_to_select_are_read_like_genes(write, name, text):
    assert [each[1:] for each in read_regions(write(text, name))] == [("1", 100_001, 200_000), ("X", 10, 10)]


def test_a_broken_first_region_is_not_taken_for_a_title(write):
    with pytest.raises(InputError, match="line 1: '1o0' is not a position"):
        read_regions(write("1 1o0 200\n1 300 400\n"))


@pytest.mark.parametrize("text", GROUP_FILES)
def test_every_group_format(write, text):
    members = [member[:2] for member in read_gene_files(write(text)).members]
    assert members == [("A", "1:5_A/G"), ("A", "1:6_C/T"), ("B", "1:7_G/T")]


@pytest.mark.parametrize("text", ["A v1 v2\nB v3 v4\n", "A v1 v2\nB v3\nB v4\n", "A rs1\nB rs2 rs3 rs4\n"])
def test_a_list_of_ids_is_not_taken_for_columns(write, text):
    assert len(read_gene_files(write(text)).members) == 4


def test_different_genes_with_one_name_stay_apart(write):
    line = '1\ts\tgene\t{0}\t{0}\t.\t+\t.\tgene_id "g{0}"; gene_name "Y_RNA";\n'
    regions = read_gene_files(write(line.format(1) + line.format(2))).regions
    assert [region.gene for region in regions] == ["Y_RNA_g1", "Y_RNA_g2"]


def test_regenies_three_files_in_any_order(write):
    paths = [
        write("M1 LoF\nM2 LoF,missense\n", "definitions"),
        write("A 1 5 v1,v2,v4\n", "sets"),
        write("v1 A head LoF\nv2 A tail lof\nv3 A tail missense\n", "annotation"),
    ]
    for files in (read_gene_files(paths), read_gene_files(paths[::-1])):
        members = [[each.variant, each.domain, each.category] for each in files.members]
        assert members == [["v1", "head", "LoF"], ["v2", "tail", "LoF"], ["v4", "", ""]]
        assert files.masks == {"M1": ["LoF"], "M2": ["LoF", "missense"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no gene"),
        ("BRCA1\nBRCA2\n", "names no gene"),
        ("1 100 200 A\n1 300 250 B\n", "line 2: 1:300-250 is no region"),
        ("1 100 200 A\n1 300 400 B\n1 5x0 600 C\n", "line 3: '5x0' is not a position"),
        ("1 100 200 A\n1 300 400\n", "line 2 .* does not fit"),
        ("A var v1 v2\nA anno lof\n", "line 2: A has 1 anno, 2 var"),
        ("A var v1\nA anno lof\nB var v2\n", "line 3: B has 0 anno"),
        ("A rs1\nA rs2\nB\n", "line 3 .* does not fit"),
        ("gene,variant\n1-Mar,rs1\n", "dates for gene names"),
        ("".join(f"G{n} rs1{n} rs2{n}\n" for n in range(20)) + "G20 rs120", "may be truncated"),
        ("A 1 100 rs1,rs2\n" * 10 + "B 1 200 rs3", "may be truncated"),
        ("".join(f"G{n} var v1\nG{n} anno missense\n" for n in range(6))[:-3], "may be truncated"),
    ],
)
def test_a_broken_gene_file_is_refused_with_its_cause(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_gene_files(write(text))


@given(
    st.lists(
        st.tuples(
            st.sampled_from("AB"), st.sampled_from(["chr1", "23"]), st.integers(1, 30), st.integers(0, 15)
        ),
        min_size=1,
    ),
    st.lists(st.tuples(st.sampled_from(["1", "X", "2"]), st.integers(1, 45), st.integers(0, 6)), min_size=1),
)
def test_overlapping_and_nested_genes_meet_each_variant_once(spans, sites):
    rows = [(gene, chrom, start, start + length) for gene, chrom, start, length in spans]
    regions = merge_overlaps(pd.DataFrame(rows, columns=["gene", "chrom", "start", "end"]))
    sites = [(chrom, pos, pos + deleted) for chrom, pos, deleted in sites]
    entries, found = variants_in_intervals(regions, pd.DataFrame(sites, columns=["chrom", "pos", "last"]))
    expected = {
        (gene, row)
        for gene, chrom, start, end in rows
        for row, (on, first, last) in enumerate(sites)
        if {"chr1": "1", "23": "X"}[chrom] == on and start <= last and first <= end
    }
    pairs = list(zip(regions["gene"].iloc[entries], found, strict=True))
    assert set(pairs) == expected
    single_bases = [pair for pair in pairs if sites[pair[1]][1] == sites[pair[1]][2]]
    assert len(single_bases) == len(set(single_bases))


@pytest.mark.parametrize("header", ["FID IID bmi", "Sample ID,bmi,age", "id,bmi,age"])
def test_a_table_of_traits_is_named_as_such(write, header):
    separator = "," if "," in header else " "
    with pytest.raises(InputError, match="a table of samples and names no genes"):
        read_gene_files(write(f"{header}\n" + "a 1 20.5\nb 2 31.0\n".replace(" ", separator)))
