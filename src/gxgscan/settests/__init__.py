"""The papers' comparators: burden, SKAT, SKAT-O and SPA tests of sets of rare variants."""

from gxgscan.settests.study import SetResult, set_tests

__all__ = ["SetResult", "set_tests"]
