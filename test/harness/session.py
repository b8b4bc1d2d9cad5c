"""Connections, with helpers for statements that block."""

import os
import select
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from .system import TIMEOUT, wait_until

Params = Sequence[Any] | Mapping[str, Any] | None


class Row(dict[str, Any]):
    """A result row: row["pid"] or row.pid."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no column {name} among {list(self)}") from None


class Session(psycopg.Connection[tuple[Any, ...]]):
    """An autocommit connection, which prepares nothing unless asked (`prepare=True`).

    A statement without parameters goes by the simple protocol and may be several; the helpers
    return the rows of the last. One with parameters (%s) goes by the extended protocol.
    """

    pid: int
    notices: list[str]

    @classmethod
    def open(cls, **parameters: Any) -> "Session":
        session = cls.connect(autocommit=True, prepare_threshold=2**31, **parameters)
        session.pid = session.info.backend_pid
        session.notices = notices = []
        session.add_notice_handler(lambda n: notices.append(f"{n.severity}: {n.message_primary}"))
        return session

    def rows(self, query: str, params: Params = None) -> list[Row]:
        cursor = self.execute(query, params)
        while cursor.nextset():
            pass
        names = [column.name for column in cursor.description or []]
        return [Row(zip(names, values, strict=True)) for values in cursor.fetchall()]

    def row(self, query: str, params: Params = None) -> Row:
        """The only row; none or several are a failure."""
        rows = self.rows(query, params)
        assert len(rows) == 1, f"{query} gave {len(rows)} rows: {rows[:10]}"
        return rows[0]

    def value(self, query: str, params: Params = None) -> Any:
        """The first column of the only row."""
        return next(iter(self.row(query, params).values()))

    def column(self, query: str, params: Params = None) -> list[Any]:
        """The first column of every row."""
        return [next(iter(row.values())) for row in self.rows(query, params)]

    def error(self, query: str, params: Params = None) -> psycopg.Error:
        """The error that a statement must raise: see its `sqlstate` and `diag`."""
        try:
            self.execute(query, params)
        except psycopg.Error as error:
            return error
        raise AssertionError(f"{query} raised no error")

    def send(self, query: str, params: Params = None) -> "Pending":
        """Start a statement by the simple protocol, and return without waiting for it."""
        if params is not None:
            query = psycopg.ClientCursor(self).mogrify(query, params)
        self.pgconn.send_query(query.encode(self.info.encoding))
        while self.pgconn.flush():
            _poll(self, select.POLLOUT, TIMEOUT)
        return Pending(self, query)

    def send_blocked(self, query: str, observer: "Session") -> "Pending":
        """Start a statement, and return once `observer` sees it waiting for a lock."""
        pending = self.send(query)
        observer.wait_until_blocked(self)
        return pending

    def wait_for(self, query: str, params: Params = None, timeout: float = TIMEOUT) -> Row:
        """Repeat a query until it has a row whose first column is not false or NULL."""

        def first_row() -> Row | None:
            rows = self.rows(query, params)
            first = next(iter(rows[0].values()), None) if rows else None
            return None if first is None or first is False else rows[0]

        return wait_until(first_row, f"{query} {params or ''}", timeout)

    def wait_until_blocked(self, *waiters: "Session | int") -> None:
        """Wait until each of these sessions or pids waits for a heavyweight lock."""
        waiting = "SELECT pid FROM pg_lock_status() WHERE waitstart IS NOT NULL"
        if self.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            # A command that waits for all snapshots can wait for this very look, and then go on.
            waiting += """ AND (virtualxid IS NULL OR virtualxid NOT IN (
                SELECT virtualtransaction FROM pg_lock_status() WHERE pid = pg_backend_pid()))"""
        pids = _pids(waiters)
        wait_until(lambda: pids <= set(self.column(waiting)), f"{pids} to wait for a lock")

    @contextmanager
    def freezing(self, other: "Session | int") -> Iterator[None]:
        """Keep a process stopped meanwhile, in a sleep: elsewhere it may hold a spinlock or LWLock."""
        (pid,) = _pids([other])

        def stopped_asleep() -> bool:
            os.kill(pid, signal.SIGSTOP)
            wait_until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text(), f"{pid} to stop")
            # The server retries for ever on a status that is half written.
            asleep = f"""SET LOCAL statement_timeout = '5s';
                         SELECT wait_event_type IN ('Client', 'Extension', 'Lock') FROM pg_stat_get_activity({pid})"""
            with suppress(psycopg.errors.QueryCanceled):
                if self.value(asleep):
                    return True
            os.kill(pid, signal.SIGCONT)
            return False

        try:
            wait_until(stopped_asleep, f"{pid} to sleep")
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def wait_until_gone(self, *sessions: "Session | int") -> None:
        """Wait until these backends have left pg_stat_activity."""
        alive = "SELECT pg_stat_clear_snapshot(); SELECT pid FROM pg_stat_get_activity(NULL)"
        pids = _pids(sessions)
        wait_until(lambda: pids.isdisjoint(self.column(alive)), f"{pids} to exit")


class Pending:
    """A statement that was sent. Its session is usable again once `result` has been called."""

    def __init__(self, session: Session, query: str) -> None:
        self._session = session
        self._query = query
        self._rows: list[Row] = []
        self._error: psycopg.Error | None = None
        self._done = False

    def done(self) -> bool:
        """Whether the statement has ended. Does not wait."""
        connection = self._session.pgconn
        while not self._done:
            # A lost connection is reported again by get_result, after the server's last words.
            with suppress(psycopg.OperationalError):
                connection.consume_input()
            if connection.is_busy() and connection.status == pq.ConnStatus.OK:
                break
            if (result := connection.get_result()) is None:
                self._done = True
            else:
                self._take(result)
        return self._done

    def result(self, timeout: float = TIMEOUT) -> list[Row]:
        """Wait for the statement, and return its rows or raise its error."""
        while not self.done():
            if not _poll(self._session, select.POLLIN, timeout):
                raise TimeoutError(f"waited {timeout:g} s for {self._query}")
        if self._error:
            raise self._error
        return self._rows

    def error(self) -> psycopg.Error:
        """Wait for the statement, and return the error that it must raise."""
        try:
            self.result()
        except psycopg.Error as error:
            return error
        raise AssertionError(f"{self._query} raised no error")

    def _take(self, result: pq.abc.PGresult) -> None:
        encoding = self._session.info.encoding
        if result.status == pq.ExecStatus.FATAL_ERROR:
            self._error = self._error or psycopg.errors.error_from_result(result, encoding)
        elif result.status == pq.ExecStatus.TUPLES_OK:
            names = [(result.fname(i) or b"").decode(encoding) for i in range(result.nfields)]
            loader = Transformer(self._session)
            loader.set_pgresult(result)
            rows = loader.load_rows(0, result.ntuples, tuple)
            self._rows = [Row(zip(names, values, strict=True)) for values in rows]


def _pids(sessions: Sequence[Session | int]) -> set[int]:
    return {each if isinstance(each, int) else each.pid for each in sessions}


def _poll(session: Session, event: int, timeout: float) -> bool:
    poller = select.poll()
    poller.register(session.pgconn.socket, event)
    return bool(poller.poll(timeout * 1000))
