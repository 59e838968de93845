"""Power and type I error by simulation: both papers' studies, and planning a new one."""

from gxgscan.power.running import pooled
from gxgscan.power.study import PowerResult, paper_study, power_study

__all__ = ["PowerResult", "paper_study", "pooled", "power_study"]
