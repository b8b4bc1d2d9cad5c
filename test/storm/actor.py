"""A thread that repeats one act, and notes each error that the storm does not explain."""

import threading
import time
from collections import Counter
from contextlib import suppress
from random import Random

import psycopg

from harness import Database, Session

from .acts import Act

# Serialization failure, deadlock, lock not available, cancelled, terminated.
EXPECTED = {"40001", "40P01", "55P03", "57014", "57P01"}


class Actor(threading.Thread):
    def __init__(self, database: Database, act: Act, mortal: bool, seed: str) -> None:
        super().__init__(name=act.__name__, daemon=True)
        self.database, self.act, self.mortal = database, act, mortal
        self.seed = seed
        self.stopping = threading.Event()
        self.last_progress = time.monotonic()
        self.outcomes: Counter[str] = Counter()
        self.surprises: Counter[str] = Counter()
        self._session: Session | None = None

    def run(self) -> None:
        while not self.stopping.is_set():
            # Seeded anew, since an interrupted round draws fewer numbers.
            outcome = self._round(Random(f"{self.seed} {self.outcomes.total()}"))
            self.outcomes[outcome] += 1
            self.last_progress = time.monotonic()
            time.sleep(0.01)
        self._disconnect()

    def _round(self, random: Random) -> str:
        try:
            if not self._session or self._session.closed:
                self._disconnect()
                name = "mortal" if self.mortal else self.name
                self._session = self.database.connect(application_name=name)
            self.act(self._session, random)
            return "ok"
        except psycopg.Error as error:
            # The last words of a terminated backend can be lost with its socket.
            lost = self.mortal and error.sqlstate is None and self._is_broken()
            if error.sqlstate not in EXPECTED and not lost:
                self.surprises[f"{error.sqlstate}: {error.diag.message_primary or error}"] += 1
            self._roll_back()
            return error.sqlstate or "lost"
        except Exception as error:
            self.surprises[repr(error)] += 1
            self._roll_back()
            return "failed"

    def _is_broken(self) -> bool:
        return self._session is not None and self._session.broken

    def _roll_back(self) -> None:
        """Retries, since the ROLLBACK can be cancelled too."""
        idle = psycopg.pq.TransactionStatus.IDLE
        while (s := self._session) and not s.closed and s.info.transaction_status != idle:
            with suppress(psycopg.Error):
                s.execute("ROLLBACK")

    def _disconnect(self) -> None:
        if self._session:
            self._session.close()
            self.database.cluster.sessions.remove(self._session)
            self._session = None
