"""A simulated exome study, shared among biobanks that each hold the files that regenie reads and writes."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from gxgscan.data import Floats
from gxgscan.errors import InputError
from gxgscan.io.chromosomes import HUMAN_AUTOSOMES
from gxgscan.result import save_folder
from gxgscan.simulate import writers
from gxgscan.simulate.cohort import Cohort

MAX_BIOBANKS = 20
MASKS = {"M1": "pLoF", "M2": "pLoF,missense"}


def write_biobanks(cohort: Cohort, folder: Path, n_biobanks: int, *, force: bool = False) -> list[Path]:
    """Share a cohort of genes equally among the folders `biobank1`, `biobank2` and so on, and return them."""
    n_samples = len(cohort.trait.samples)
    if not 1 <= n_biobanks <= min(MAX_BIOBANKS, n_samples // 2):
        raise InputError(
            f"`biobanks` must be from 1 to {MAX_BIOBANKS}, with two samples for each; got {n_biobanks}."
        )
    names = [f"biobank{number + 1}" for number in range(n_biobanks)]
    predictions = _predictions(cohort)
    with save_folder(folder / writers.TRUTH_FILE, cohort.truth, force=force) as staging:
        for name, people in zip(names, np.array_split(np.arange(n_samples), n_biobanks), strict=True):
            (own := staging / name).mkdir()
            trait = cohort.trait.for_samples(cohort.trait.samples[people])
            writers.write_bed(own / "exome.bed", cohort.variants, cohort.minor_counts[:, people], trait)
            writers.write_traits(own / writers.TRAIT_FILE, trait, cohort.exposure, with_fid=True)
            _write_gene_files(own, cohort.variants)
            loco = pd.DataFrame(
                predictions[:, people], range(1, HUMAN_AUTOSOMES + 2), trait.samples + "_" + trait.samples
            )
            loco.to_csv(own / "step1_1.loco", sep=" ", float_format="%.4g", index_label="FID_IID")
            listed = f"{trait.name} {(folder / name).absolute() / 'step1_1.loco'}\n"
            (own / "step1_pred.list").write_text(listed, encoding="utf-8")
    return [folder / name for name in names]


def _write_gene_files(folder: Path, variants: pd.DataFrame) -> None:
    """Write the set list, the annotations and the masks. Every other functional variant is called pLoF."""
    genes = variants.groupby("feature", sort=False)
    sets = genes.agg(chrom=("chrom", "first"), pos=("pos", "first"), variants=("variant", ",".join))
    sets.to_csv(folder / "sets.txt", sep="\t", header=False)
    functional = np.where(genes.cumcount() % 2, "missense", "pLoF")
    annotations = variants[["variant", "feature"]].assign(
        category=np.where(variants["impact"] == "LOW", "synonymous", functional)
    )
    annotations.to_csv(folder / "annotations.txt", sep="\t", header=False, index=False)
    pd.Series(MASKS).to_csv(folder / "masks.txt", sep="\t", header=False)


def _predictions(cohort: Cohort) -> Floats:
    """Return chromosomes (1 to 22, and X) x samples: the trait's prediction from all the other chromosomes.

    The only polygenic effect in the simulation is that of the exposure, which is spread evenly over the
    autosomes here. Without an exposure there is nothing to predict.
    """
    n_samples = len(cohort.trait.samples)
    if cohort.exposure is None:
        return np.zeros((HUMAN_AUTOSOMES + 1, n_samples))
    score = cohort.exposure.to_numpy(np.float64)
    noise = np.random.default_rng([cohort.truth["seed"], 1]).normal(
        0, HUMAN_AUTOSOMES**-0.5, (HUMAN_AUTOSOMES, n_samples)
    )
    parts = score / HUMAN_AUTOSOMES + noise - noise.mean(axis=0)
    return np.asarray(
        np.log(cohort.truth["effects"][0]["main_effect"][1]) * np.vstack([score - parts, score])
    )
