from gxgscan.io.genotypes.opening import format_of

__all__ = ["format_of"]
