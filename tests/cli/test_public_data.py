"""Whole runs on public studies."""

import json

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.models.null import fit_null_model
from gxgscan.result.rows import combinations_of
from gxgscan.simulate import Carriers, plant
from tests.cli.running import row_of, search
from tests.search import twin


def test_planted_gene_pair_ranks_first_in_1000_genomes(public_data, tmp_path):
    folder, pair = public_data / "sequencing", ("ZBED4", "SBF1")
    files = [folder / f"1kg_p3_chr22_part{part}.vcf.gz" for part in (1, 2)]
    groups = folder / "1kg_p3_chr22.groups.epacts.tab.gz"
    genes = gx.collapse(
        gx.read_genotypes(files),
        gx.read_trait(folder / "1kg_p3_panel.tsv", "gender", case="male"),
        genes=groups,
    )
    people = pd.read_csv(folder / "1kg_p3_panel.tsv", sep="\t", index_col="sample").loc[genes.samples]
    # Africans carry the most rare variants, so a risk that differs by continent confounds every gene.
    ancestry = np.where(people["super_pop"] == "AFR", 1.0, 0.0)
    burdens = genes.dense([genes.names.index(name) for name in pair])
    people["ill"] = plant([(Carriers(5, order=2), burdens)], case_fraction=0.3, offset=ancestry).astype(int)
    people.to_csv(tmp_path / "people.tsv", sep="\t", index_label="sample")

    options = ["--pheno", tmp_path / "people.tsv", "--trait", "ill", "--covariates", "super_pop"]
    result = search("genes", *files, "--genes", groups, *options, out=tmp_path / "run")
    best = row_of(result.table, pair)
    assert (best["rank"], best["n"], best["cvc"]) == (1, 2504, 10)
    assert best["p_study"] == 1 / 1001
    assert best["verdict"] == "linked"  # The whole region spans under 1 Mb.

    # The twin knows only the covariate, and not the structure that a run estimates by default.
    options += ["--no-structure", "--permutations", 0, "--no-follow-up"]
    result = search("genes", *files, "--genes", groups, *options, out=tmp_path / "plain")
    model = fit_null_model(gx.read_trait(tmp_path / "people.tsv", "ill", covariates=["super_pop"]))
    trait = gx.read_trait(tmp_path / "people.tsv", "ill")
    analysed = gx.collapse(gx.read_genotypes(files), trait, genes=groups)
    codes, row_by_name = analysed.dense(slice(None)), {name: row for row, name in enumerate(analysed.names)}
    kept = [[row_by_name[name] for name in names] for names in combinations_of(result.table)]
    expected = [twin.deviance(codes, each, model.response, model.fitted) for each in kept]
    assert len(kept) > 1000
    assert result.table["score"].tolist() == pytest.approx(expected, rel=1e-9, abs=1e-8)


def test_entropy_paper_table(public_data, reference, tmp_path):
    expected = json.loads((reference / "mdr/rig_mdr_sample.json").read_text())
    result = search("snps", public_data / "case_control/MDR-SampleData.txt", "--order", "1-4", out=tmp_path)
    for order, rows in result.table.groupby("order"):
        known = expected[str(order)]
        assert [",".join(names) for names in combinations_of(rows)[:3]] == [
            t["snps"] for t in known["top"][:3]
        ]
        assert rows["rig"].iloc[0] == pytest.approx(known["top"][0]["rig"], abs=1e-9)

        maxima = result.null.loc[result.null["order"] == order, "max_rig"]
        measured = {
            "null_mean": maxima.mean(),
            "null_sd": maxima.std(),
            "z_cut": (maxima.quantile(0.95) - maxima.mean()) / maxima.std(),
            "n_significant": (rows["p_adj"] <= 0.05).sum(),
            "p_best": rows["p_adj"].iloc[0] - 1 / 1001,
        }
        for name, value in measured.items():
            # Twice the range that holds 95% of runs, since twenty figures are compared.
            low, high = known["range95_at_1000_perms"][name]
            assert abs(value - (low + high) / 2) <= high - low + 1e-9, (order, name, value)

    assert result.run["best_models"]["entropy"]["features"] == ["X1", "X6", "X8"]
    interactions = combinations_of(result.table[result.table["verdict"] == "interaction"])
    assert [names for names in interactions if {"X1", "X6", "X8"} <= set(names)] == [("X1", "X6", "X8")]


def test_asthma_study_with_covariates_and_an_exposure_in_the_same_table(public_data, tmp_path):
    path = public_data / "case_control/snpassoc_asthma.tsv"
    options = ["--trait", "casecontrol", "--covariates", "country,gender,age,bmi", "--exposure", "smoke"]
    result = search("snps", path, *options, out=tmp_path)
    complete = pd.read_csv(path, sep="\t").dropna(subset=["age", "bmi", "smoke"])
    counts = result.run["counts"]
    assert (counts["samples"], counts["cases"]) == (len(complete), complete["casecontrol"].sum())
    assert counts["combinations"] == {"2": 51}
