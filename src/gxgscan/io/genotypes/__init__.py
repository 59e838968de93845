"""Genotype files of every format, behind one interface."""

from gxgscan.io.genotypes.cohort import Genotypes
from gxgscan.io.genotypes.opening import read_annotations, read_genotypes

__all__ = ["Genotypes", "read_annotations", "read_genotypes"]
