"""`python -m tests.cli.stopping SIGNAL N ARGUMENTS...` runs gxgscan and signals it at its Nth file operation.

Only operations in the --out folder count. Every block is saved, so they are spread through the search
and through the saving of the results, and they are the moments at which a kill could do harm.
"""

import os
import signal
import sys
from itertools import count

from gxgscan.cli import run_program
from gxgscan.search import running

if __name__ == "__main__":
    _, name, moment, *sys.argv[1:] = sys.argv
    folder, operations = sys.argv[sys.argv.index("--out") + 1], count(1)
    running.SAVE_SECONDS, running._SAVING_SHARE = 0, float("inf")
    # A test runner in the background starts its children with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def watch(event, arguments):
        ours = event in ("open", "os.rename") and str(arguments[0]).startswith(folder)
        if ours and next(operations) == int(moment):
            os.kill(os.getpid(), signal.Signals[name])

    sys.addaudithook(watch)
    run_program()
