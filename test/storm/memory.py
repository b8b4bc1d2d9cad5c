"""Watches the private memory of the processes that live through the whole storm."""

import re
from contextlib import suppress
from pathlib import Path

from harness import Cluster

# Caches settle and malloc's heap creeps. A leak of a few bytes a statement is well above this.
ALLOWED_GROWTH_KB = 512


class MemoryWatch:
    def __init__(self, cluster: Cluster) -> None:
        self._session = cluster.connect()
        self._postmaster = cluster.pid
        self._samples: list[dict[str, int]] = []

    def sample(self) -> None:
        rows = self._session.rows(
            """SELECT pid, coalesce(nullif(application_name, ''), backend_type) AS kind
               FROM pg_stat_get_activity(NULL)"""
        )
        processes = {row.pid: row.kind for row in rows} | {self._postmaster: "postmaster"}
        sizes = {}
        for pid, kind in processes.items():
            with suppress(OSError):
                if match := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
                    sizes[f"{kind} {pid}"] = int(match[1])
        self._samples.append(sizes)

    def growth_kb(self) -> dict[str, int]:
        """From the middle third to the last. Minima, since a leak raises the floor."""
        third = max(len(self._samples) // 3, 1)
        middle, last = self._samples[-2 * third : -third], self._samples[-third:]
        survivors = [name for name in last[-1] if all(name in each for each in middle + last)]
        return {
            name: min(each[name] for each in last) - min(each[name] for each in middle)
            for name in survivors
        }
