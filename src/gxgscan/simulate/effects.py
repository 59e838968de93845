"""An old name, until its callers have moved."""

from gxgscan.simulate.models import Kind as Kind
