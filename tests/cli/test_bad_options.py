"""Bad input to an option gets one plain message, which names the option or its file, and writes nothing."""

import numpy as np
import pandas as pd
import pytest

from tests.cli.running import gxgscan, search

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
    ("--anchor GENE01 --common-snps words.txt", "words.txt"),
    ("--anchor GENE01 --common-snps strangers.tsv", "strangers.tsv, given as --common-snps"),
    ("--anchor GENE01 --exposure group --order 3", "Beside --exposure"),
    ("--event ill --trait well", "well holds only 0 and 1"),
    ("--genes unheaded.txt", "unheaded.txt has rows for"),
    ("--where CONS>0.5;1", "--where"),
    ("--where CONS+1>(2)", "--where"),
    ("--where CONS[0]>0.5", "--where"),
]
OTHER_COMMANDS = [
    ("meta first", "two cohorts"),
    ("meta first absent", "absent"),
    ("meta first people.tsv", "people.tsv"),
    ("meta first first", "count twice"),
    ("meta first second --tests 3", "--tests"),
    ("meta first second --tests 100.5", "--tests"),
    ("meta first second --alpha 5", "--alpha"),
    *((f"replicate --combinations {file}", file) for file in ["absent.txt", "empty.txt", "noise.bin"]),
    ("replicate --combinations words.txt", "--combinations"),
    ("replicate --combinations words.txt --top 2", "--top"),
    ("replicate --alpha 0", "--alpha"),
    ("replicate --exposure ill", "ill"),
    ("replicate --exposure same", "--exposure"),
    ("replicate --exposure group", "group"),
    ("replicate --event same", "ill holds only 0 and 1"),
    ("replicate --trait age --event same --case 2", "same"),
    ("replicate --trait ill,age", "--trait"),
    ("replicate --kinship words.txt", "words.txt"),
    ("replicate --loco words.txt", "words.txt"),
    *(
        (f"power --model gene-snp --tests 9 {option} {value}", option)
        for option, values in {
            "--carrier-rate": ["0", "5", "5%", "nan", "0.1,0.2"],
            "--maf": ["0.7"],
            "--main-effect": ["0", "1,2,3"],
            "--odds-ratio": ["-1"],
            "--samples": ["5"],
            "--replicates": ["0"],
            "--anchors": ["1"],
        }.items()
        for value in values
    ),
    ("power --model gene-snp --anchors 0 --snps 9", "--anchors"),
    ("power --model gene-snp --anchors 5 --genes 2 --snps 9", "--anchors"),
    ("simulate --model gene-exposure --biobanks 0", "--biobanks"),
]


@pytest.fixture(scope="module")
def folder(exome, tmp_path_factory):
    folder, rng, trait = tmp_path_factory.mktemp("bad"), np.random.default_rng(0), exome.cohort.trait
    people = pd.DataFrame({"IID": trait.samples, "ill": trait.values.astype(int), "same": 1})
    people = people.assign(age=rng.uniform(20, 80, len(people)), height=rng.normal(size=len(people)))
    people["group"] = rng.choice(list("abc"), len(people))
    people["well"] = 1 - people["ill"]
    people.to_csv(folder / "people.tsv", sep="\t", index=False)
    people[["IID", "same", "well", "ill"]].to_csv(folder / "unheaded.txt", sep=" ", index=False, header=False)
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
    check_refusal([*command, "--pheno", "people.tsv", *options], named, tmp_path)


@pytest.fixture(scope="module")
def two_runs(exome, folder):
    people = pd.read_csv(folder / "people.tsv", sep="\t")
    for name, half in {"first": people[:600], "second": people[600:]}.items():
        half.to_csv(folder / f"{name}.csv", index=False)
        options = ["--trait", "ill", "--exposure", "height", "--permutations", 0]
        search("genes", exome.genotypes, "--pheno", folder / f"{name}.csv", *options, out=folder / name)


@pytest.mark.usefixtures("two_runs")
@pytest.mark.parametrize(("typed", "named"), OTHER_COMMANDS, ids=[typed for typed, _ in OTHER_COMMANDS])
def test_one_plain_message_from_the_other_commands(typed, named, exome, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    command, *options = typed.split()
    inputs = ["first", exome.genotypes, "--pheno", "second.csv"] if command == "replicate" else []
    check_refusal([command, *inputs, *options], named, tmp_path)


def check_refusal(arguments, named, tmp_path):
    status, out, err = gxgscan(*arguments, "--out", tmp_path / "run")
    assert (status, out) == (2, ""), err
    (message,) = err[err.index("Error: ") :].splitlines()
    assert named in message
    assert "`" not in message
    assert not list(tmp_path.iterdir())
