"""The manual's commands and code run, and say what it shows."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import gxgscan as gx
from tests.cli.running import succeed

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands_in(block):
    return [words for line in block.replace("\\\n", "").splitlines() if (words := shlex.split(line, True))]


def follow(page, capsys):
    """Do as the page says, and check each `text` block against the output since the one before."""
    variables, output = {}, ""
    for language, block in code_blocks(page):
        if language == "sh":
            for program, *arguments in commands_in(block):
                assert program == "gxgscan"
                outcome = succeed(*arguments)
                output += outcome.out + outcome.err
        elif language == "python":
            exec(block, variables)
            output += capsys.readouterr().out
        elif language == "text":
            assert [line for line in block.splitlines() if line not in output] == [], output
    return output


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_readme(capsys):
    exome = gx.simulate.gene_cohort(600, 20, pair=20, covariates=2).write("exome")
    exome["genotypes"].rename("cohort.vcf.gz")
    people = pd.read_csv(exome["pheno"], sep="\t").rename(columns={"disease": "t2d"})
    people.to_csv("people.tsv", sep="\t", index=False)
    array = gx.simulate.snp_cohort(400, 10).write("array")["genotypes"]
    for suffix in (".bed", ".bim", ".fam"):
        array.with_suffix(suffix).rename(f"study{suffix}")

    output = follow(ROOT / "README.md", capsys)
    assert output.count("Searched 190 pairs among 20 genes") == 2
    assert Path("gene_pairs/report.html").exists()
    assert Path("snp_triples/report.html").exists()


@pytest.mark.parametrize(("name", "simulated"), [("genes", "cohort"), ("snps", "study")])
def test_tutorial(name, simulated, capsys):
    follow(ROOT / f"docs/tutorial-{name}.md", capsys)
    causal = pd.read_json(f"{simulated}/truth.json", typ="series")["causal"]
    found = gx.load("run").table.query("verdict == 'interaction'")
    assert found[["feature_1", "feature_2"]].to_numpy().tolist() == [causal]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_options_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    for language, block in code_blocks(page):
        for words in commands_in(block) if language in ("sh", "bash") else []:
            if "gxgscan" in words[:2]:
                command, *arguments = words[words.index("gxgscan") + 1 :]
                known = re.findall(r"--[\w-]+", succeed(command, "--help").out)
                assert {word for word in arguments if word.startswith("--")} <= set(known)
