"""QC thresholds, under PLINK's names."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from gxgscan.errors import InputError


@dataclass(frozen=True)
class QcSettings:
    """Which samples and variants to drop. The defaults here drop only records that failed FILTER."""

    geno: float = 1.0
    """The largest share of missing calls that a variant may have."""
    mind: float = 1.0
    """The largest share of missing calls that a sample may have."""
    maf: float = 0.0
    """The smallest minor allele frequency."""
    mac: int = 0
    """The smallest minor allele count."""
    hwe: float = 0.0
    """The smallest p of the exact Hardy-Weinberg test, taken in the controls of a binary trait."""
    hwe_midp: bool = False
    test_missing: float = 0.0
    """The smallest p of the test that a variant's missing calls are unrelated to the trait."""
    keep_filtered: bool = False
    """Keep records whose FILTER is neither PASS nor empty."""

    def __post_init__(self) -> None:
        for name, most in [("geno", 1), ("mind", 1), ("maf", 0.5), ("hwe", 1), ("test_missing", 1)]:
            if not 0 <= getattr(self, name) <= most:
                raise InputError(
                    f"--{name.replace('_', '-')} must be from 0 to {most}; got {getattr(self, name)}."
                )
        if self.mac < 0:
            raise InputError(f"--mac must be a whole number from 0; got {self.mac}.")

    @classmethod
    def for_genes(cls, **changes: Any) -> QcSettings:
        """GxGrare's QC. A burden takes a missing call for no variant, so missingness is tested too."""
        return replace(cls(geno=0.05, hwe=1e-6, test_missing=1e-5), **_given(changes))

    @classmethod
    def for_snps(cls, **changes: Any) -> QcSettings:
        """No thresholds: the score of a SNP combination allows for missing calls itself."""
        return cls(**_given(changes))


def _given(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if value is not None}
