"""Genotype files of every format, behind one interface."""

from gxgscan.io.genotypes.files import Genotypes
from gxgscan.io.genotypes.opening import format_of, read_annotations, read_genotypes

__all__ = ["Genotypes", "format_of", "read_annotations", "read_genotypes"]
