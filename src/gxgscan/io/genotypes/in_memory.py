"""Formats with one row per sample, which must be held whole before any variant is complete."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from gxgscan.data import Codes
from gxgscan.io.genotypes.calls import BLOCK_CALLS, Calls, Sites, from_dense, in_use, with_empty_rows
from gxgscan.io.genotypes.source import Job, Request, Source


class InMemory(Source):
    sites: Sites
    codes: Codes
    """Sites x samples: copies of ALT."""

    def jobs(self, request: Request) -> Iterator[Job]:
        size = BLOCK_CALLS // len(self.samples) + 1
        for start in range(0, len(self.sites), size):
            share_done = min(1, (start + size) / len(self.sites))
            yield Job(partial(self._decode, slice(start, start + size), request), share_done)

    def _decode(self, span: slice, request: Request) -> Calls:
        sites = self.sites[span].copy()
        request.select(sites)
        wanted = in_use(sites)
        return Calls(sites, with_empty_rows(from_dense(self.codes[span][wanted]), wanted))
