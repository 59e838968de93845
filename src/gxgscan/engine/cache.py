"""Where compiled kernels are kept between runs."""

import hashlib
import os
import sys
import tempfile
from functools import cache
from pathlib import Path


@cache
def cache_folder() -> Path | None:
    """A folder for this engine's source and compiler options, or None if it cannot be written.

    Numba checks only the file that defines a kernel, so it would miss an edit to a callee.
    """
    options = sorted((name, value) for name, value in os.environ.items() if name.startswith("NUMBA_"))
    digest = hashlib.sha256(repr((sys.version, sys.prefix, options)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    try:
        caches = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
        folder = Path(caches or Path.home() / ".cache") / "gxgscan" / digest.hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder
