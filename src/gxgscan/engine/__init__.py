"""All compiled code. It sees arrays and numbers, never genes or files."""

from gxgscan.engine.cache import first_run

__all__ = ["first_run"]
