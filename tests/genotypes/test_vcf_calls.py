import pytest
from hypothesis import given, settings, strategies as st

from gxgscan.errors import InputError
from gxgscan.io.genotypes import read_genotypes
from tests.genotypes.helpers import (
    as_bcf,
    codes_of,
    decoded,
    reasons_of,
    record,
    slow_copies,
    variants_of,
    write_vcf,
)


@pytest.fixture(params=["vcf", "bcf"])
def write(request, tmp_path):
    convert = as_bcf if request.param == "bcf" else lambda path: path
    return lambda *records: convert(write_vcf(tmp_path / "a.vcf", records))


@st.composite
def records(draw):
    n_samples, plain = draw(st.integers(1, 5)), draw(st.booleans())
    drawn = []
    for _ in range(draw(st.integers(1, 5))):
        n_alts = draw(st.sampled_from([1, 3] if plain else [1, 3, 12]))
        allele = st.sampled_from(["0", "0", ".", *map(str, range(n_alts + 1))])
        tail = "" if plain else draw(st.sampled_from(["", ":7", ":10"]))
        calls = []
        for _ in range(n_samples):
            alleles = draw(st.lists(allele, min_size=2 if plain else 1, max_size=2 if plain else 3))
            lead = "" if plain else draw(st.sampled_from(["", "", "/", "|"]))
            calls.append(lead + draw(st.sampled_from("/|")).join(alleles) + draw(st.sampled_from(["", tail])))
        drawn.append((n_alts, calls, "GT:DP" if tail else "GT"))
    return drawn


@settings(max_examples=150)
@given(records())
def test_decoding_equals_the_slow_twin(tmp_path, drawn):
    lines = [
        record(calls, alt=",".join("C" * (i + 1) for i in range(n_alts)), fields=fields)
        for n_alts, calls, fields in drawn
    ]
    expected = [
        [slow_copies(call, i + 1) for call in calls] for n_alts, calls, _ in drawn for i in range(n_alts)
    ]
    assert decoded(write_vcf(tmp_path / "a.vcf", lines), threads=1)[1].tolist() == expected


def test_calls_that_only_add_up_to_the_usual_width(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record("1 0/0/0 0/1"), record("1:5 0:5 0/1", fields="GT:DP")])
    assert decoded(vcf)[1].tolist() == [[1, -1, 1], [1, 0, 1]]


def test_each_alt_allele_is_a_variant_and_star_is_none(write):
    found = variants_of(write(record("0/1 1/3 2/2 0/0 3/0 0/0", alt="C,*,T", name="rs1")))
    assert found.table["variant"].tolist() == ["1:100:A:C", "1:100:A:T"]
    assert codes_of(found) == [[1, 1, 0, 0, 0, 0], [0, 1, 0, 0, 1, 0]]
    assert reasons_of(found) == {"1:100:A:*": "no ALT allele"}


def test_the_minor_allele_is_counted_and_a_tie_goes_to_alt(write):
    found = variants_of(write(record([2, 2, 1, -1], 1), record([2, 0, 1, -1], 2)))
    assert codes_of(found) == [[0, 0, 1, -1], [2, 0, 1, -1]]
    columns = ["minor_allele", "minor_is_ref", "maf", "mac", "n_called"]
    assert found.table[columns].to_numpy().tolist() == [["A", True, 1 / 6, 1, 3], ["G", False, 0.5, 3, 3]]


def test_a_haploid_call_is_one_allele_and_a_missing_one_stays_missing(write):
    found = variants_of(write(record("1 0 . 0/0 0/0", 1), record("1 0 . 1/1 0/1", 2), record("1 0 0 . 0", 3)))
    assert codes_of(found) == [[1, 0, -1, 0, 0], [0, 1, -1, 0, 1], [1, 0, 0, -1, 0]]
    assert found.table["maf"].tolist() == [1 / 6, 2 / 6, 1 / 4]


def test_half_calls_and_polyploid_calls_are_missing_and_counted(write):
    found = variants_of(write(record("./1 0/. 0/1 0/0 ./. 0/1/1")))
    assert codes_of(found) == [[-1, -1, 1, 0, -1, -1]]
    assert (found.counts["half_calls"], found.counts["polyploid_calls"]) == (2, 1)


def test_gt_comes_before_dosages_and_a_record_with_neither_is_dropped(write):
    path = write(
        record("5:0.1 5:0.9 5:0.5 5:.", 1, fields="DP:DS"),
        record("0/1:2 0/0:2 0/0:2 0/0:2", 2, fields="GT:DS"),
        record("3 4 5 6", 3, fields="DP"),
        record("0,0.98,0.02 1,0,0 0.5,0.5,0 1,0", 4, fields="GP"),
        record("1,0 0,1 0,0 0.5,0", 5, fields="DS", alt="C,T"),
    )
    found = variants_of(path, hard_call_threshold=0.1)
    assert codes_of(found) == [[0, 1, -1, -1], [1, 0, 0, 0], [1, 0, -1, 0], [1, 0, 0, -1], [0, 1, 0, -1]]
    assert found.table["maf"][2] == 1 / 5
    assert reasons_of(found) == {"1:3:A:G": "no GT, DS or GP field"}


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ("0/0 0/2", "allele that ALT does not list"),
        ("0/0 A/G", "sample 2 has the genotype 'A/G'"),
        ("0/0", "1 sample"),
    ],
)
def test_a_bad_record_is_named(tmp_path, calls, cause):
    with pytest.raises(InputError, match=f"a.vcf, record at 1:7: .*{cause}"):
        decoded(write_vcf(tmp_path / "a.vcf", [record([0, 1]), record(calls, 7)]))


def test_a_last_line_without_a_line_break_is_refused_if_it_ends_sooner_than_the_others(tmp_path):
    vcf = write_vcf(tmp_path / "a.vcf", [record([1, 0], 1), record([0, 1], 2)])
    whole = vcf.read_bytes()
    vcf.write_bytes(whole[:-1])
    assert decoded(vcf)[1].tolist() == [[1, 0], [0, 1]]
    vcf.write_bytes(whole[:-3])
    with pytest.raises(InputError, match="truncated"):
        decoded(vcf)


def test_sample_ids_are_text(tmp_path):
    samples = ["007", "7", "NA", "Zoë Q"]
    assert list(read_genotypes(write_vcf(tmp_path / "a.vcf", [], samples=samples)).samples) == samples


def test_a_call_that_fails_its_own_filter_is_missing_and_counted(write):
    calls = "0/1:low_quality 0/1:PASS 0/1:. 0/1 0/0:q ./.:q 0/0:PASSED 0/0:PASS 0/0:PASS"
    found = variants_of(write(record(calls, 1, fields="GT:FT"), record([1] + [0] * 8, 2)))
    assert codes_of(found) == [[-1, 1, 1, 1, -1, -1, -1, 0, 0], [1] + [0] * 8]
    assert found.counts["failed_calls"] == 3
    assert found.counts["notes"] == ["Calls made missing for failing their own filter (FORMAT/FT): 3."]
    assert found.table["call_rate"].tolist() == pytest.approx([5 / 9, 1])


@settings(max_examples=60)
@given(st.data())
def test_limits_on_gq_and_dp_equal_the_slow_twin(tmp_path, data):
    cells = {
        "GQ": st.sampled_from([".", "0", "19", "20", "99", "19.5", "20.5", "12000"]),
        "DP": st.sampled_from([".", "9", "10", "300"]),
        "FT": st.sampled_from([".", "PASS", "q"]),
    }
    failing = {"GQ": {"0", "19", "19.5"}, "DP": {"9"}, "FT": {"q"}}
    lines, expected = [], []
    for pos in range(1, 4):
        names = data.draw(st.lists(st.sampled_from(list(cells)), unique=True))
        calls = [
            {"GT": data.draw(st.sampled_from(["0/0", "0/1", "1/2", "./.", "1"]))}
            | {name: data.draw(cells[name]) for name in names[: data.draw(st.integers(0, 3))]}
            for _ in range(3)
        ]
        lines.append(
            record([":".join(c.values()) for c in calls], pos, alt="C,T", fields=":".join(["GT", *names]))
        )
        lost = [any(call.get(name) in values for name, values in failing.items()) for call in calls]
        expected += [
            [-1 if x else slow_copies(c["GT"], i) for c, x in zip(calls, lost, strict=True)] for i in (1, 2)
        ]
    assert decoded(write_vcf(tmp_path / "a.vcf", lines), min_gq=20, min_dp=10)[1].tolist() == expected


def test_calls_below_a_limit_are_counted(write):
    path = write(record("0/1:5:30 0/1:30:5 0/1:10:20 0/0:.:. 0/0:30:19", fields="GT:DP:GQ"))
    assert codes_of(variants_of(path)) == [[1, 1, 1, 0, 0]]
    found = variants_of(path, min_gq=20, min_dp=10)
    assert (codes_of(found), found.counts["low_quality_calls"]) == ([[-1, -1, 1, 0, -1]], 3)


def test_a_limit_that_cannot_be_applied_is_refused(cohort):
    for name in ("one.bed", "saved.gxg"):
        with pytest.raises(InputError, match="holds no GQ for its calls, so `min_gq`"):
            read_genotypes(cohort.folder / name, min_gq=20)


def test_phred_scaled_probabilities_are_read_and_percentages_are_not(write):
    path = write(
        record("0,30,60 25,0,40 90,20,0 0,0,0 99,0", 1, fields="GP"), record(["100,0,0"] * 5, 2, fields="GP")
    )
    assert decoded(path)[1].tolist() == [[0, 1, 2, -1, 1], [-1] * 5]


def test_alleles_in_lower_case_are_the_same_alleles(write):
    found = variants_of(write(record("0/1 0/2 0/0", ref="a", alt="g,<DEL>")), extract=["1:100:a:G"])
    assert found.table["variant"].tolist() == ["1:100:A:G"]


@pytest.mark.parametrize(
    ("calls", "fields"), [("0/0/0/1 0/0/1/1", "GT"), ("1 4", "DS"), ("0,1,0,0,0 1,0,0,0,0", "GP")]
)
def test_tetraploid_calls_are_named(write, calls, fields):
    with pytest.raises(InputError, match=r"polyploid.* Only haploid and diploid"):
        variants_of(write(record(calls, fields=fields)))
