"""Bad input to an option gets one plain message, which names the option or its file, and writes nothing."""

import numpy as np
import pandas as pd
import pytest

from tests.cli.running import gxgscan

CASES = [
    ("--alpha 0", "--alpha"),
    ("--alpha 5", "5% is 0.05"),
    ("--alpha nan", "--alpha"),
    ("--scale cubic", "--scale"),
    ("--scale rank", "--scale"),
    ("--scale log --trait height", "--scale"),
    ("--scale odds --trait age --event ill", "--scale"),
    ("--scale risk --no-follow-up", "--no-follow-up"),
    ("--scale risk --order 1", "--order 1"),
    ("--null sampled --permutations 0", "--permutations 0"),
    ("--structure absent.bed", "absent.bed"),
    ("--structure words.txt", "words.txt"),
    ("--structure strangers.tsv", "strangers.tsv"),
    ("--structure strangers.tsv --no-structure", "--no-structure"),
    ("--kinship absent.kin0", "absent.kin0"),
    ("--kinship .", "--kinship"),
    *(
        (f"--{option} {file}", file)
        for option in ["kinship", "loco", "pathways"]
        for file in ["empty.txt", "words.txt", "noise.bin"]
    ),
    ("--kinship strangers.kin0", "strangers.kin0"),
    ("--loco people.tsv", "people.tsv"),
    ("--pathways absent.gmt", "absent.gmt"),
    ("--pathways sets.gmt --order 3", "--pathways"),
    ("--event died --trait age", "died"),
    ("--event age --trait age", "age"),
    ("--event height --trait age", "height"),
    ("--event ill --trait height", "height"),
    ("--event ill,ill,ill --trait age,height", "--event"),
    ("--trait ,", "','"),
    ("--trait ill,age --case 1", "age"),
    ("--exposure score", "score"),
    ("--exposure ill", "--exposure"),
    ("--exposure same", "same"),
    ("--exposure IID", "IID"),
    ("--exposure height --order 3", "--order"),
    ("--exposure height --between GENE01 GENE02", "--between"),
    ("--exposure height --anchor NOPE", "NOPE"),
    ("--mask M1", "M1"),
    ("--mask HIGH --classes HIGH", "--mask"),
    ("--mask HIGH --collapse effect", "--mask"),
    ("--max-maf 0.01,rare", "--max-maf"),
    ("--max-maf 0.01,1", "--max-maf"),
    ("--where CONS>", "--where"),
    ("--where REVEL>0.5", "REVEL"),
    ("--where CONS>1e9", "--where"),
    ("--where len(CONS)>1", "--where"),
    ("--where CONS.real>1", "CONS.real"),
    ("--map words.txt", "map"),
    ("snps --genes absent.bed", "absent.bed"),
    ("snps --genes words.txt", "words.txt"),
]


@pytest.fixture(scope="module")
def folder(exome, tmp_path_factory):
    folder, rng, trait = tmp_path_factory.mktemp("bad"), np.random.default_rng(0), exome.cohort.trait
    people = pd.DataFrame({"IID": trait.samples, "ill": trait.values.astype(int), "same": 1})
    people = people.assign(age=rng.uniform(20, 80, len(people)), height=rng.normal(size=len(people)))
    people.to_csv(folder / "people.tsv", sep="\t", index=False)
    texts = {
        "empty.txt": "",
        "words.txt": "Dear colleague\nplease find my files attached\n",
        "strangers.tsv": "IID\trs1\trs2\na\t0\t1\nb\t1\t2\nc\t2\t0\n",
        "strangers.kin0": "#IID1\tIID2\tKINSHIP\na\tb\t0.25\n",
        "sets.gmt": "repair\tna\tGENE01\tGENE02\tGENE03\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "noise.bin").write_bytes(rng.bytes(3000))
    return folder


@pytest.mark.parametrize(("typed", "named"), CASES, ids=[typed for typed, _ in CASES])
def test_one_plain_message(typed, named, exome, array, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    options = typed.split()
    command = [options.pop(0), array.genotypes] if options[0] == "snps" else ["genes", exome.genotypes]
    options += [] if "--trait" in options else ["--trait", "ill"]
    status, out, err = gxgscan(*command, "--pheno", "people.tsv", *options, "--out", tmp_path / "run")
    assert (status, out) == (2, ""), err
    (message,) = err[err.index("Error: ") :].splitlines()
    print(typed, "=>", message)
    assert named in message
    assert "`" not in message
    assert not list(tmp_path.iterdir())
