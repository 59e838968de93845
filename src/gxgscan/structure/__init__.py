"""Sample structure: ancestry, relatives, duplicates, the load of rare variants, and sex.

`with_structure` does the whole step. docs/structure.md explains the rules.
"""

from gxgscan.structure.adjusting import with_structure

__all__ = ["with_structure"]
