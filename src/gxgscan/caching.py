"""Keeping costly values for reuse, and the digests by which their inputs are recognised."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")


def digest_of(*arrays: Any) -> str:
    """Return a hash of the arrays' shapes and contents. A text or a number counts as an array."""
    digest = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(repr(array.shape).encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()


class RecentCache:
    """Keeps the values that were last used. Threads that want the same one wait for whichever came first."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._entries: dict[Hashable, tuple[threading.Lock, list[Any]]] = {}

    def __reduce__(self) -> tuple[type[RecentCache], tuple[int]]:
        return RecentCache, (self._capacity,)  # The values are cheaper to make on a worker than to send.

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return what `make` gave for this key lately, or else call it."""
        with self._lock:
            lock, made = self._entries[key] = self._entries.pop(key, (threading.Lock(), []))
            if len(self._entries) > self._capacity:
                del self._entries[next(iter(self._entries))]
        with lock:
            if not made:
                made.append(make())
        value: Value = made[0]
        return value
