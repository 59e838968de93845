"""Attempts to recover one person's trait. Each succeeds on the tables, and must fail on the report."""

import re
from base64 import b64decode
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import gxgscan as gx
from gxgscan.errors import InputError
from gxgscan.plot.privacy import protect
from gxgscan.report.cards import card_rows
from gxgscan.report.page import render_page
from gxgscan.result.rows import combinations_of, rows_of
from tests.result.saved import example

N = 400
FAMILIES = ["binary", "quantitative"]
NOT_OF_EVERY_RUN = {"interaction_graph", "forest", "partners"}
PLOTS = [getattr(gx.plot, name) for name in gx.plot.__all__ if name not in NOT_OF_EVERY_RUN]


def cohort(family, seed=0, *, maf=None):
    """Eight features, of which A and B interact. Persons 0 and 1 carry none, and have opposite traits."""
    random = np.random.default_rng(seed)
    codes = random.binomial(2, maf, (N, 8)) if maf else random.binomial(1, 0.25, (N, 8))
    genotypes = pd.DataFrame(codes, index=[f"S{i}" for i in range(N)], columns=list("ABCDEFGH"), dtype=float)
    genotypes.iloc[:2] = 0
    both = ((genotypes["A"] > 0) & (genotypes["B"] > 0)).to_numpy()
    if family == "binary":
        trait = (random.random(N) < np.where(both, 0.85, 0.15)).astype(float)
        trait[:2] = 1, 0
    else:
        trait = random.normal(2.0 * both)
        trait[:2] = 4.321, 0.012
    return genotypes, trait


def scan(genotypes, trait, **options):
    return gx.scan(genotypes, trait, **{"order": "1-2", "n_permutations": 99, "threads": 1, **options})


def scan_genes(folder, carriers, genes, trait, **options):
    """`carriers` has a column for each variant, and `genes` lists the variants of each gene."""
    header = "##fileformat=VCFv4.2\n##contig=<ID=1>\n"
    header += '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    lines = [
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *carriers.index])
    ]
    places = {variant: 2_000_000 * place for place, variant in enumerate(carriers, 1)}
    for variant, calls in carriers.items():
        fields = ["1", str(places[variant]), variant, "A", "G", ".", ".", ".", "GT"]
        lines.append("\t".join([*fields, *calls.map({0: "0/0", 1: "0/1"})]))
    folder.mkdir(exist_ok=True)
    (folder / "calls.vcf").write_text(header + "\n".join(lines) + "\n")
    regions = [f"1\t{places[v] - 1}\t{places[v]}\t{gene}\n" for gene in genes for v in genes[gene]]
    (folder / "genes.bed").write_text("".join(regions))
    trait = gx.read_trait(pd.DataFrame({"IID": carriers.index, "y": trait}), "y")
    features = gx.collapse(
        gx.read_genotypes(folder / "calls.vcf"),
        trait,
        genes=folder / "genes.bed",
        max_maf=0.5,
        qc=gx.QcSettings(),
        scheme=options.pop("scheme", "maf"),
        pathways=options.pop("pathways", None),
    )
    return scan(features, trait, **options)


def only(genotypes, *people):
    return genotypes.index.isin(genotypes.index[list(people)]).astype(float)


def page_of(result, min_count=None):
    shown = protect(result, min_count)
    page = render_page(shown, card_rows(shown), {})
    return re.sub(r'<span class="unbroken">(.*?)</span>', r"\1", page)


def page_cells(page):
    """Each cell on the page's cards: the levels that it holds of each feature, and its columns as text."""
    for table in re.findall(r"<h3>Cells</h3>.*?</table>", page, re.DOTALL):
        headings, *rows = (
            list(map(unescape, re.findall(r"<t[hd](?: [^>]*)?>(.*?)</t[hd]>", row)))
            for row in re.findall(r"<tr>(.*?)</tr>", table)
        )
        order = headings.index("n")
        for row in rows:
            levels = dict(zip(headings[:order], row, strict=False))
            yield levels, dict(zip(headings[order:], row[order:], strict=True))


def number(text):
    return float(text.split()[0].replace(",", ""))


def sums_on_page(page):
    for levels, columns in page_cells(page):
        estimate = next(text for name, text in columns.items() if name.startswith(("share", "mean")))
        total = number(columns["cases"]) if "cases" in columns else number(columns["n"]) * number(estimate)
        codes = {name: text.replace("none", "0").replace("carrier", "1") for name, text in levels.items()}
        yield {name: list(map(int, re.findall(r"\d", text))) for name, text in codes.items()}, total


def sums_in_tables(result):
    for names, row in zip(combinations_of(result.cells), result.cells.to_dict("records"), strict=True):
        yield {name: [row[f"level_{i}"]] for i, name in enumerate(names, 1)}, row["n"] * row["estimate"]


def by_subtraction(sums, genotypes, trait):
    """Person 0's trait, if any sum and difference of the cells and the overall total isolates that person.

    This reader is stronger than the one whom the manual promises to stop: it knows who is in each cell.
    """
    members, totals = [np.ones(N)], [trait.sum()]
    for levels, total in sums:
        members.append(np.all([genotypes[name].isin(codes) for name, codes in levels.items()], axis=0))
        totals.append(total)
    weights = np.linalg.lstsq(np.transpose(members), only(genotypes, 0))[0]
    return weights @ totals if np.allclose(weights @ members, only(genotypes, 0)) else None


def everything_sent(result, folder):
    """The bytes of the page and of every figure file, and of each plot function's own drawing."""
    gx.write_report(result, folder, pdf=True)
    files = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for draw in PLOTS:
        ax = draw(result, Figure().add_subplot())
        drawn = [*(line.get_xydata() for line in ax.lines), *(each.get_offsets() for each in ax.collections)]
        files[draw.__name__] = repr([drawn, ax.texts, ax.dataLim]).encode()
    return files


def with_the_draws_of(other, result):
    """Two cohorts' permutations differ by chance, and say nothing of who has which trait."""

    def copied(rows, source, keys, columns):
        theirs = rows[keys].merge(source[[*keys, *columns]], how="left")
        return rows.assign(**{name: theirs[name].fillna(rows[name]) for name in columns})

    table = copied(result.table, other.table, ["feature_1", "feature_2"], ["z", "p_adj", "p_study"])
    features = copied(result.features, other.features, ["feature"], ["p_adj"])
    kept = result.table["feature_1"].eq("LONE") | result.table["feature_2"].eq("LONE")
    return replace(result, table=table.mask(kept, result.table), features=features, null=other.null)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_lone_carriers_trait_changes_the_tables_and_not_one_byte_that_is_sent_on(family, tmp_path):
    genotypes, trait = cohort(family)
    genes = {name: [name] for name in genotypes} | {"LONE": ["private"]}
    # Persons 0 and 1 differ only in their trait, so the two cohorts differ only in the carrier's trait.
    high, low = (
        scan_genes(tmp_path, genotypes.assign(private=only(genotypes, person)), genes, trait, top=20)
        for person in (0, 1)
    )
    for result, truth in [(high, trait[0]), (low, trait[1])]:
        assert rows_of(result.cells, ("LONE",))["estimate"].iloc[1] == pytest.approx(truth)
    own_scores = [each.features.set_index("feature").loc["LONE", "score"] for each in (high, low)]
    assert own_scores[0] > own_scores[1] + 2

    sent, sent_low = (
        everything_sent(high, tmp_path / "high"),
        everything_sent(with_the_draws_of(high, low), tmp_path / "low"),
    )
    assert {name.rpartition(".")[2] for name in sent} > {"html", "svg", "png", "pdf", "graphml"}
    assert [name for name in sent | sent_low if sent.get(name) != sent_low.get(name)] == []
    page = sent["report.html"].decode()
    embedded = [b64decode(text) for text in re.findall(r'base64,([^"]*)', page)]
    text = re.sub(r'base64,[^"]*', "", page).encode()
    readable = [text, *embedded, *(sent[name] for name in sent if name.endswith(("svg", "graphml")))]
    assert not [each for each in readable if b"LONE" in each or b"private" in each]
    assert "1 interaction found: A \N{MULTIPLICATION SIGN} B" in page
    assert {"grid_1.svg", "risk_1.svg"} < set(sent)
    assert re.search(r"1 gene that could reveal fewer than 5 people", page)


def lone_carrier(genotypes):
    return genotypes.assign(H=only(genotypes, 0))


def lone_double_carrier(genotypes):
    return genotypes.assign(
        A=np.maximum(genotypes["A"], only(genotypes, 0)),
        H=np.maximum(genotypes["H"] * (genotypes["A"] == 0), only(genotypes, 0)),
    )


def lone_homozygote(genotypes):
    return genotypes.assign(A=genotypes["A"] + 2 * only(genotypes, 0))


def nearly_equal_snps(genotypes):
    return genotypes.assign(H=genotypes["A"] + only(genotypes, 0))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("set_apart", [lone_carrier, lone_double_carrier, lone_homozygote, nearly_equal_snps])
def test_no_subtraction_of_the_pages_cells_isolates_one_person(set_apart, family):
    genotypes, trait = cohort(family)
    genotypes = set_apart(genotypes)
    result = scan(genotypes, trait)
    large_cells = replace(result, cells=result.cells[result.cells["n"] >= 5])
    assert by_subtraction(sums_in_tables(large_cells), genotypes, trait) == pytest.approx(trait[0], abs=1e-6)

    on_page = list(sums_on_page(page_of(result)))
    assert len(on_page) >= 4
    assert by_subtraction(on_page, genotypes, trait) is None
    # The plot functions can draw more combinations than have a card.
    drawable = [
        ({name: list(map(int, re.findall(r"\d", text))) for name, text in zip(names, labels, strict=True)}, 0)
        for names, cells in protect(result).cell_tables.items()
        for labels in cells.labels()
    ]
    assert by_subtraction(drawable, genotypes, trait) is None


@pytest.mark.parametrize("family", FAMILIES)
def test_the_one_person_who_lacks_a_call_is_lost_in_the_rounding(family):
    errors = []
    for seed in range(8):
        genotypes, trait = cohort(family, seed)
        genotypes.loc["S0", "A"] = np.nan
        result = scan(genotypes[["A", "B"]], trait, order=2, folds=0)
        assert by_subtraction(sums_in_tables(result), genotypes, trait) == pytest.approx(trait[0], abs=1e-6)
        page = page_of(result)
        assert "Values are rounded" in page
        errors.append(by_subtraction(sums_on_page(page), genotypes, trait) - trait[0])
        shown, exact = protect(result).cells_of(None).rows, result.cells
        assert (shown["lower"] <= exact["estimate"]).all()
        assert (exact["estimate"] <= shown["upper"]).all()
    assert np.std(errors) > 2 * trait.std()


def test_a_pair_with_one_double_carrier_has_no_gain_or_score_anywhere():
    genotypes, trait = cohort("quantitative")
    result = scan(lone_double_carrier(genotypes), trait)
    shown = protect(result)
    for exact, sent in [(result.table, shown.table), (result.pairs, shown.pairs)]:
        assert len(rows_of(exact, ("A", "H"))) == 1
        assert rows_of(sent, ("A", "H")).empty
        assert len(rows_of(sent, ("A", "C"))) == 1
    assert not gx.plot.interaction_graph(result).has_edge("A", "H")


@pytest.mark.parametrize("saved_counts", [True, False])
def test_rows_without_cells_are_judged_by_their_carriers_or_else_by_chance(saved_counts):
    genotypes, trait = cohort("binary")
    genotypes["G"], genotypes["H"] = only(genotypes, *range(30)), only(genotypes, *range(28, 58))
    result = scan(genotypes, trait, order=2)
    result = replace(result, cells=result.cells.head(0))
    joint = {names: int(genotypes[list(names)].all(axis=1).sum()) for names in combinations_of(result.table)}
    table, pairs = (
        rows.assign(carriers=[joint[names] for names in combinations_of(rows)])
        for rows in (result.table, result.pairs)
    )
    if not saved_counts:  # As in format 1.
        table, pairs = table.drop(columns="carriers"), pairs.drop(columns="carriers")
    shown = protect(replace(result, table=table, pairs=pairs))
    expected = {names for names, n in joint.items() if (n >= 5 if saved_counts else names[1] < "G")}
    assert joint["G", "H"] == 2
    assert set(combinations_of(shown.table)) == set(combinations_of(shown.pairs)) == expected


def test_of_two_genes_that_differ_by_a_private_variant_only_one_is_shown(tmp_path):
    genotypes, trait = cohort("binary")
    genes = {name: [name] for name in genotypes} | {"OVERLAPPING": ["A", "private"]}
    result = scan_genes(tmp_path, genotypes.assign(private=only(genotypes, 0)), genes, trait, order=1)
    cases = [rows_of(result.cells, (name,))["cases"].iloc[1] for name in ("OVERLAPPING", "A")]
    assert cases[0] - cases[1] == trait[0]
    shown = protect(result)
    assert shown.features.set_index("feature").loc[["A", "OVERLAPPING"], "score"].count() == 1
    assert len({("A",), ("OVERLAPPING",)} & set(combinations_of(shown.table))) == 1


@pytest.mark.parametrize("scheme", ["maf", "effect"])
def test_a_card_does_not_list_private_variants_or_what_the_trait_made_of_them(scheme, tmp_path):
    genotypes, trait = cohort("binary")
    genes = {name: [name] for name in genotypes} | {"A": ["A", "private"]}
    carriers = genotypes.assign(private=only(genotypes, 0))
    result = scan_genes(tmp_path, carriers, genes, trait, scheme=scheme, order=2)
    page = page_of(result)
    assert "2 of 3 variants are listed" in page
    assert "private" not in page
    assert ("<th>MAF</th>" in page) == (scheme == "maf")
    if scheme == "effect":
        assert result.variants.set_index("variant").loc["private", "direction"] == 1


@pytest.mark.parametrize("family", FAMILIES)
def test_pooled_cells_hold_what_the_pooled_people_have(family):
    genotypes, trait = cohort(family, maf=0.22)
    result = scan(genotypes[["A", "B"]], trait, order=2)
    assert result.cells["n"].min() < 5
    shown = protect(result)
    cells = shown.cells_of(["A", "B"])
    assert len(cells.rows) == 6
    for labels, row in zip(cells.labels(), cells.rows.itertuples(), strict=True):
        inside = [
            genotypes[name].isin(map(int, text.split(" or ")))
            for name, text in zip("AB", labels, strict=True)
        ]
        values = trait[np.all(inside, axis=0)]
        if family == "binary":
            interval = stats.binomtest(int(values.sum()), len(values)).proportion_ci(method="wilson")
        else:
            interval = stats.ttest_1samp(values, 0).confidence_interval()
        assert (row.n, row.estimate, row.lower, row.upper) == pytest.approx(
            (len(values), values.mean(), *interval)
        )
    assert shown.effects["beta"].item() == result.effects["beta"].item()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_table_without_small_cells_and_its_effect_sizes_are_exact(family):
    result = scan(*cohort(family))
    shown, columns = protect(result), ["n", "estimate", "lower", "upper", "predicted", "positive"]
    np.testing.assert_array_equal(
        shown.cells_of(None).rows[columns], rows_of(result.cells, ("A", "B"))[columns]
    )
    beta = rows_of(result.effects, ("A", "B"))["beta"].item()
    assert f"{np.exp(beta) if family == 'binary' else beta:#.3g} (" in page_of(result)
    assert "What is left out" not in page_of(result)


def test_min_count_leaves_no_smaller_count_of_people():
    genotypes, trait = cohort("binary", maf=0.3)
    genotypes["H"] = only(genotypes, *range(12))
    genotypes.iloc[5:35, 2] = np.nan
    result = scan(genotypes, trait)
    dropped = pd.DataFrame({"kind": "sample", "id": ["x", "y", "z"], "reason": "withdrew consent"})
    result = replace(result, excluded=dropped, run=result.run | {"notes": ["3 samples were listed twice."]})

    def counts(page):
        cells = [columns for _, columns in page_cells(page)]
        return [number(each[name]) for each in cells for name in ("n", "cases", "controls") if name in each]

    usual, strict = page_of(result), page_of(result, 21)
    assert any(0 < count < 21 for count in counts(usual))
    assert counts(strict)
    assert not any(0 < count < 21 for count in counts(strict))
    for text in ["withdrew consent", ">H<", "<button>n</button>", "<h3>Counts</h3>"]:
        assert text in usual
        assert text not in strict
    assert "listed twice" not in strict
    assert "1 interaction found" in strict
    assert not any(dict(gx.plot.interaction_graph(result, min_count=21).nodes(data="carriers")).values())
    assert gx.plot.carriers(result, Figure().add_subplot(), min_count=21).dataLim.x0 > 20
    given = replace(result, run=result.run | {"settings": result.run["settings"] | {"min_count": 21}})
    assert counts(page_of(given)) == counts(strict)


def test_min_count_hides_a_small_number_of_cases():
    genotypes, _ = cohort("binary")
    result = scan(genotypes, only(genotypes, *range(0, N, 24)))
    assert "17 cases" in page_of(result)
    assert not re.search(r"17 cases|383 controls|<button>rig", page_of(result, 21))


@pytest.mark.parametrize("min_count", [4, 0, -1, 7.5, "20", True, 10**6])
def test_a_min_count_that_would_weaken_the_rule_or_makes_no_sense_is_refused(min_count, tmp_path):
    for attempt in [lambda: gx.write_report(example("genes"), tmp_path, min_count=min_count)] + [
        lambda draw=draw: draw(example("genes"), min_count=min_count)
        for draw in [*PLOTS, gx.plot.interaction_graph, gx.plot.partners]
    ]:
        with pytest.raises(InputError, match="`min_count`"):
            attempt()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("min_count", [None, 21])
def test_a_run_of_rare_features_alone_still_gives_a_page_that_says_so(min_count, tmp_path):
    genotypes, trait = cohort("binary")
    rare = pd.DataFrame({f"R{person}": only(genotypes, person, person + 9) for person in range(3)})
    result = scan(rare, trait)
    page = gx.write_report(result, tmp_path, min_count=min_count).read_text()
    assert "among the results shown" in page
    assert ">R0" not in page
    for draw in [
        gx.plot.scree,
        gx.plot.null_maxima,
        gx.plot.manhattan,
        gx.plot.grid,
        gx.plot.mds,
        gx.plot.network,
    ]:
        with pytest.raises(InputError, match="a figure"):
            draw(result)


@pytest.mark.parametrize(
    "options",
    [
        {"follow_up": False},
        {"n_permutations": 0},
        {"order": 1},
        {"order": 3},
        {"anchor": ["H"]},
        {"screen": 4},
    ],
    ids=str,
)
def test_no_kind_of_search_puts_a_lone_carriers_feature_in_its_results(options):
    genotypes, trait = cohort("quantitative")
    result = scan(lone_carrier(genotypes), trait, **{"order": 2, **options})
    assert any("H" in names for names in combinations_of(result.table))
    assert not re.search(r"\bH\b", re.sub(r"each containing H|anchor=.*|<td.*anchor.*", "", page_of(result)))


def test_the_page_shows_the_notes_but_not_those_on_the_trait():
    result = example("genes")
    listed, far = "--remove matched 12 of 14 entries.", "One value, 271.3, lies far from the rest."
    run = result.run | {"notes": [listed, far], "trait": result.run["trait"] | {"notes": [far]}}
    page = page_of(replace(result, run=run))
    assert listed in page
    assert "271.3" not in page
