"""What every trait family provides."""

from dataclasses import dataclass

from gxgscan.data import Floats


@dataclass(frozen=True)
class Family:
    name: str

    def count_cases(self, values: Floats) -> int | None:
        """Return the number of cases, or None if traits of this family have none."""
        return int(values.sum()) if self.name == "binary" else None


BINARY, QUANTITATIVE = Family("binary"), Family("quantitative")
