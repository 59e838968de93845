"""The disease models that have a name, and those that a user gives as a penetrance table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.errors import InputError
from gxgscan.settings import MAX_ORDER
from gxgscan.simulate.models import FORM_ODDS_RATIOS, GenePair, Model, Penetrance, Product, one_each

# Yee et al. 2013, Table 2: MAF, prevalence, and odds ratios with rows BB, Bb, bb and columns AA, Aa, aa.
# Model 4's MAF is printed there as 0.1, but only 0.25 gives its stated prevalence.
_ENTROPY_TABLES = {
    "entropy-1": (0.1, 0.050, [[1.21, 0.2, 0.2], [0.2, 5, 5], [0.2, 5, 5]]),
    "entropy-2": (0.1, 0.050, [[1.23, 0.33, 0.33], [0.33, 3, 3], [0.33, 3, 3]]),
    "entropy-3": (0.1, 0.050, [[1.22, 0.4, 0.4], [0.4, 2.5, 2.5], [0.4, 2.5, 2.5]]),
    "entropy-4": (0.25, 0.046, [[0.55, 1.75, 1.33], [1.54, 0.18, 0.74], [1.75, 0.18, 0]]),
    "entropy-5": (0.1, 0.026, [[1.16, 0.38, 0.76], [0.38, 3.70, 1.97], [0.76, 1.97, 2.82]]),
    "entropy-6": (0.1, 0.017, [[1.15, 0.40, 0.17], [0.28, 4.23, 4.89], [1.15, 0.06, 5.56]]),
    "entropy-7": (0.2, 0.052, [[0.84, 1.35, 0.80], [1.30, 0.39, 1.45], [1.45, 0.13, 1.04]]),
    "entropy-8": (0.4, 0.048, [[0.52, 1.07, 1.89], [1.30, 0.92, 0.59], [1.21, 1.08, 0.33]]),
}
_GXGRARE_SETTINGS = {
    setting.name: setting
    for setting in [
        GenePair("gxgrare-1"),
        GenePair("gxgrare-2", marginal=True),
        GenePair("gxgrare-3", bidirectional=True),
        GenePair("gxgrare-4", weighting="maf"),
        GenePair("gxgrare-5", weighting="conservation", accuracy=0.5),
        GenePair("gxgrare-6", weighting="conservation", accuracy=0.8),
        GenePair("gxgrare-7", weighting="conservation", accuracy=1.0),
        GenePair("gxgrare-8", weighting="conservation", accuracy=0.5, marginal=True),
        GenePair("gxgrare-9", weighting="conservation", accuracy=0.75, marginal=True),
        GenePair("gxgrare-10", weighting="conservation", accuracy=1.0, marginal=True),
    ]
}
ENTROPY_MODELS = tuple(_ENTROPY_TABLES)
GXGRARE_MODELS = tuple(_GXGRARE_SETTINGS)
PRODUCT_MODELS = ("gene-gene", "gene-snp", "snp-snp", "gene-exposure", "snp-exposure")
FORMS = tuple(FORM_ODDS_RATIOS)


def get_model(
    name: str | Path | Model | None,
    *,
    form: str | None = None,
    odds_ratio: float | None = None,
    effective_ratio: float | None = None,
    carrier_rate: float | Sequence[float] | None = None,
    maf: float | Sequence[float] | None = None,
    main_effect: float | Sequence[float] | None = None,
) -> Model | None:
    """Look up a disease model by name, or read one from a penetrance table.

    Parameters
    ----------
    name
        `null`, `entropy-1` to `entropy-8`, `gxgrare-1` to `gxgrare-10`, a penetrance table's path, or a
        product of two features: `gene-gene`, `gene-snp`, `snp-snp`, `gene-exposure` or `snp-exposure`.
    form, effective_ratio
        Changes to a `gxgrare` model; see `GenePair`.
    odds_ratio
        That of the interaction, in a `gxgrare` model or a product.
    carrier_rate, maf
        The share of carriers of the causal genes, and the minor allele frequency of the causal SNPs. In a
        `gxgrare` model or a product, each of two features may have its own.
    main_effect
        In a product, the features' own odds ratios: one for both, or one for each.

    Returns
    -------
    Penetrance, GenePair, Product or None
        The model, or None for `null`.
    """
    model = _look_up(name) if isinstance(name, str | Path) else name
    options: dict[str, Any] = {"form": form, "odds_ratio": odds_ratio, "effective_ratio": effective_ratio}
    options |= {"carrier_rate": carrier_rate, "maf": maf, "main_effect": main_effect}
    changes = {option: _number_or_tuple(value) for option, value in options.items() if value is not None}
    if unknown := [option for option in changes if option not in _options_of(model)]:
        raise InputError(f"The model {model.name if model else 'null'} has no `{unknown[0]}`; leave it out.")
    if isinstance(model, Penetrance) and maf is not None:
        changes["maf"] = one_each("maf", maf, 1)[0]
    if form is not None:
        if form not in FORMS:
            raise InputError(f"`form` must be one of {', '.join(FORMS)}; got {form!r}.")
        changes = {"odds_ratio": FORM_ODDS_RATIOS[form]} | changes
    return model and replace(model, **changes)


def _number_or_tuple(value: Any) -> Any:
    return value if not np.ndim(value) else value[0] if len(value) == 1 else tuple(value)


def _options_of(model: Model | None) -> set[str]:
    """Return the keywords of `get_model` that apply to a model."""
    if isinstance(model, Product):
        frequencies = {"gene": "carrier_rate", "snp": "maf"}
        return {"odds_ratio", "main_effect", *(frequencies[kind] for kind in model.kinds[: model.order])}
    if isinstance(model, GenePair):
        return {"form", "odds_ratio", "effective_ratio", "carrier_rate"}
    return {"maf"} if model else set()


def _look_up(name: str | Path) -> Model | None:
    key = str(name).lower()
    if key == "null":
        return None
    if key in PRODUCT_MODELS:
        return Product(key)
    if key in _GXGRARE_SETTINGS:
        return _GXGRARE_SETTINGS[key]
    if key in _ENTROPY_TABLES:
        maf, prevalence, odds_ratios = _ENTROPY_TABLES[key]
        odds = np.array(odds_ratios).T * prevalence / (1 - prevalence)
        return Penetrance(key, odds / (1 + odds), maf)
    if Path(name).is_file():
        return read_penetrance(Path(name))
    raise InputError(
        f"There is no model or file named {str(name)!r}. Give null, entropy-1 to entropy-8, "
        f"gxgrare-1 to gxgrare-10, {', '.join(PRODUCT_MODELS)}, or the path of a penetrance table."
    )


def read_penetrance(path: Path, maf: float = 0.3) -> Penetrance:
    """Read a table with one column of minor-allele counts per SNP, and a column `penetrance`."""
    from gxgscan.io.tables import read_table

    text = read_table(path).rename(columns=str.lower)
    snps = [column for column in text.columns if column != "penetrance"]
    if "penetrance" not in text or not 1 <= len(snps) <= MAX_ORDER:
        raise InputError(
            f"{path}: a penetrance table needs a column for each of 1 to {MAX_ORDER} SNPs and a column "
            f"named penetrance; found {', '.join(text.columns)}."
        )
    table = np.full((3,) * len(snps), np.nan)
    risks = pd.to_numeric(text["penetrance"].str.replace(",", "."), errors="coerce")
    for genotypes, risk in zip(text[snps].to_numpy(), risks, strict=True):
        place = f"{path}, genotype {' '.join(map(str, genotypes))}"
        if not set(genotypes) <= {"0", "1", "2"} or not 0 <= risk <= 1:
            raise InputError(f"{place}: genotypes must be 0, 1 or 2, and the penetrance from 0 to 1.")
        cell = tuple(int(each) for each in genotypes)
        if not np.isnan(table[cell]):
            raise InputError(f"{place}: this genotype has two rows; remove one.")
        table[cell] = risk
    if np.isnan(table).any():
        absent = " ".join(map(str, np.argwhere(np.isnan(table))[0]))
        raise InputError(f"{path}: genotype {absent} has no row; give all {table.size} genotypes.")
    return Penetrance(path.name, table, maf)
