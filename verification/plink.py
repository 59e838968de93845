"""Whether PLINK 1.9 finds a study's planted pair."""

import subprocess
from math import comb
from pathlib import Path
from tempfile import TemporaryDirectory

from gxgscan.models import BINARY
from gxgscan.simulate.writers import write_bed
from verification.cohorts import Study
from verification.planted import PAIR
from verification.scenarios import ERROR_RATE

TESTS = {"--epistasis": ["--epistasis"], "BOOST": ["--fast-epistasis", "boost"]}


def plink_finds(study: Study) -> dict[str, bool]:
    """Return, for each test that suits the trait, whether the pair passes Bonferroni's correction.

    A pair's p-value does not depend on the other SNPs, so PLINK is given only the first and the last.
    The correction is for all the study's pairs.
    """
    features, trait = study
    pair = features.table.iloc[PAIR]
    variants = pair.assign(variant=pair["feature"], pos=pair["start"], alt="G", ref="A")
    level = ERROR_RATE / comb(len(features), 2)
    with TemporaryDirectory() as folder:
        prefix = Path(folder) / "pair"
        write_bed(prefix.with_suffix(".bed"), variants, features.dense(PAIR), trait)
        tests = TESTS if trait.family == BINARY else ["--epistasis"]
        return {test: _p_value(prefix, test, trait.family == BINARY) <= level for test in tests}


def _p_value(prefix: Path, test: str, is_binary: bool) -> float:
    """Return 1 if PLINK gives no p-value, as when its regression does not converge."""
    options = ["--epi1", "0.5", "--allow-no-sex", "--threads", "1", "--memory", "256"]
    command = ["plink1.9", "--bfile", prefix, *TESTS[test], *options, "--out", prefix]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    header, *rows = prefix.with_suffix(".epi.cc" if is_binary else ".epi.qt").read_text().splitlines()
    return float(rows[0].split()[header.split().index("P")]) if rows else 1.0
