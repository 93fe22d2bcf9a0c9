"""The servers behind one model. Each request goes to the least busy of those that are up."""

import threading
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from vqakit.models.served.endpoint import Endpoint

_FIRST_REST = 2.0
_LONGEST_REST = 30.0


class Replica:
    """`reached` says whether anything has ever answered at its address."""

    def __init__(self, endpoint: Endpoint, timeout: float, headers: dict[str, str]) -> None:
        self.endpoint = endpoint
        self.client = endpoint.client(timeout)
        self.headers = endpoint.headers(headers)
        self.reached = False
        self.open_requests = 0
        self.outages = 0
        self.rests_until = 0.0
        weakref.finalize(self, self.client.close)  # a sweep over many models would pile up open connections


class Replicas:
    """`concurrency` is the most requests that each has open."""

    def __init__(self, replicas: Sequence[Replica], concurrency: int) -> None:
        self.all = list(replicas)
        self._concurrency = concurrency
        self._changed = threading.Condition()

    @property
    def any_up(self) -> bool:
        return any(not replica.outages for replica in self.all)

    def forget_outages(self) -> None:
        for replica in self.all:
            self.note(replica, is_up=True)

    @contextmanager
    def one(self, tried: Collection[Replica]) -> Iterator[Replica]:
        """`tried` are those on which this request has just failed."""
        with self._changed:
            while (replica := self._free(tried)) is None:
                self._changed.wait(_FIRST_REST)
            replica.open_requests += 1
        try:
            yield replica
        finally:
            with self._changed:
                replica.open_requests -= 1
                self._changed.notify()

    def note(self, replica: Replica, *, is_up: bool) -> None:
        with self._changed:
            if is_up:
                replica.outages = 0
                replica.rests_until = 0.0
            elif time.monotonic() >= replica.rests_until:  # requests that were open together fail together
                replica.outages += 1
                replica.rests_until = time.monotonic() + min(_FIRST_REST * replica.outages, _LONGEST_REST)
                self._changed.notify_all()

    def _free(self, tried: Collection[Replica]) -> Replica | None:
        """One that has failed gets a single request after its rest. If all have failed, all are tried."""
        if len(self.all) == 1:
            return self.all[0]
        now = time.monotonic()
        untried = [each for each in self.all if each not in tried] or self.all
        up = [each for each in untried if not each.outages]
        rested = [each for each in untried if each.outages and now >= each.rests_until and not each.open_requests]
        usable = rested + up if up else untried
        free = [each for each in usable if each.open_requests < self._concurrency]
        return min(free, key=lambda each: each.open_requests, default=None)
