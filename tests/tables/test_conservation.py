import sys

import numpy as np
import pandas as pd
import pybigtools
import pytest

from gxgscan.errors import InputError
from gxgscan.io.conservation import read_scores

VARIANTS = pd.DataFrame(
    {
        "id": ["rs1", "rs2", ".", "rs4"],
        "chrom": ["1", "1", "X", "2"],
        "pos": [10, 11, 500_000, 10],
        "ref": "A",
        "alt": "G",
    }
)
SCORES = [1.5, np.nan, -2.25, np.nan]


def write_bigwig(path):
    values = [
        ("chr1", 8, 9, 9.0),
        ("chr1", 9, 10, 1.5),
        ("chr1", 11, 12, 9.0),
        ("chrX", 499_990, 500_000, -2.25),
    ]
    pybigtools.open(str(path), "w").write({"chr1": 1000, "chrX": 500_000}, iter(values))
    return path


def test_a_bigwig_is_read_at_each_variants_own_base(tmp_path):
    np.testing.assert_array_equal(read_scores(write_bigwig(tmp_path / "a.bw"), VARIANTS), SCORES)


@pytest.mark.parametrize(
    "text",
    [
        "chr1 10 1.5\nchr1 12 9\n23 500000 -2.25\n",
        "Chr;Position;phyloP\n1;10;1,5\n1;11;NA\nX;500000;-2,25\n",
        "## CADD\n#Chrom\tPos\tRef\tAlt\tPHRED\n1\t10\tA\tC\t9\n1\t10\tA\tG\t1.5\nX\t500000\tA\tG\t-2.25\n",
        "variant,gerp\nrs1,1.5\nrs9,9\nchrX:500000:A:G,-2.25\n",
        "track type=bedGraph\nchr1\t9\t10\t1.5\nchr1\t11\t12\t9\nchrX\t499990\t500000\t-2.25\n",
        "chrom,start,end,score\n1,10,10,1.5\n1,5,10,0.5\nX,500000,500001,-2.25\n",
    ],
)
def test_every_table_gives_the_same_scores(write, text):
    np.testing.assert_array_equal(read_scores(write(text), VARIANTS), SCORES)


def test_a_deletion_takes_the_highest_score_of_its_bases(write, tmp_path):
    indels = VARIANTS.assign(
        chrom="1", pos=[11, 11, 10, 7], ref=["AT", "A", "AT", "AT"], alt=["A", "AT", "A", "A"]
    )
    bedgraph = write("chr1\t8\t9\t9\nchr1\t9\t10\t1.5\nchr1\t11\t12\t9\n", "a.bedGraph")
    for path in (bedgraph, write_bigwig(tmp_path / "a.bw")):
        np.testing.assert_array_equal(read_scores(path, indels), [9, np.nan, 1.5, np.nan])


def test_a_bigwig_of_another_build_is_refused(tmp_path):
    pybigtools.open(str(tmp_path / "a.bw"), "w").write({"chr1": 248_956_422}, iter([("chr1", 9, 10, 1.5)]))
    assert read_scores(tmp_path / "a.bw", VARIANTS, build="GRCh38")[0] == 1.5
    with pytest.raises(InputError, match=r"build GRCh38.* genotypes are on GRCh37"):
        read_scores(tmp_path / "a.bw", VARIANTS, build="GRCh37")


def test_a_bigwig_without_its_package_names_the_extra(tmp_path, monkeypatch):
    path = write_bigwig(tmp_path / "a.bw")
    monkeypatch.setitem(sys.modules, "pybigtools", None)
    with pytest.raises(InputError, match="pip install pybigtools"):
        read_scores(path, VARIANTS)


def test_one_of_several_scores_must_be_named(write):
    path = write("chrom pos gerp phyloP\n1 10 1 2\n")
    assert read_scores(path, VARIANTS, column="PHYLOP")[0] == 2
    with pytest.raises(InputError, match="`score_column`: gerp, phyloP"):
        read_scores(path, VARIANTS)
