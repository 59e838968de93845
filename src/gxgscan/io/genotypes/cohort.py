from gxgscan.settings import Progress

__all__ = ["Progress"]
