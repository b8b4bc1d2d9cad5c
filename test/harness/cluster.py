"""A private, socket-only PostgreSQL cluster."""

import os
import re
import shutil
import signal
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import psycopg
from psycopg import sql

from .database import Database, setting_text
from .installation import Installation
from .session import Session
from .system import TIMEOUT, CommandError, give_to_server, local_dir, run, wait_until

PRELOAD = ("pg_stat_statements", "pglockext")
# A benchmark that measures commits must turn fsync back on.
DEFAULTS = {
    "listen_addresses": "",
    "port": 5432,
    "fsync": False,
    "max_prepared_transactions": 10,
    "max_worker_processes": 40,
    "log_line_prefix": "%m [%p] %b: ",
    "lc_messages": "C",
}
# sockaddr_un holds 107 bytes, of which the socket's own name takes 14.
MAX_SOCKET_DIR = 90
# SIGKILL and SIGQUIT are left out: only a test sends those.
CRASH = re.compile(
    r"^.*(?:terminated by signal (?:4|6|7|8|11)\b|TRAP:|PANIC:|panicked at|VALGRIND-ERROR).*", re.M
)


class Cluster:
    """Made stopped. As a context manager it is started, and at the end stopped and removed.

    Where pglockext is preloaded, the first start creates it in the database "postgres".
    With `folder`, a cluster that is already there is used again.
    """

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        preload: Sequence[str] = PRELOAD,
        *,
        installation: Installation | None = None,
        initdb: Sequence[str] = (),
        folder: Path | None = None,
        primary: "Cluster | None" = None,
    ) -> None:
        self.installation = installation or Installation.current()
        self.major = self.installation.major
        self.folder = _make_folder(folder)
        self.data_dir = self.folder / "data"
        self.log_path = self.folder / "server.log"
        self.socket_dir = _socket_dir(self.folder)
        self.sessions: list[Session] = []
        self.settings: dict[str, object] = {}
        self._standbys: list[Cluster] = []
        self._lacks_extension = "pglockext" in preload and not primary

        postgres = self.database("postgres")
        self.connect, self.run = postgres.connect, postgres.run
        self.psql, self.pgbench = postgres.psql, postgres.pgbench

        if primary:
            backup = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
            primary.run("pg_basebackup", *backup, "-D", self.data_dir, as_server=True)
        elif not self.data_dir.exists():
            self.installation.initdb(self.data_dir, *initdb)
            with open(self.data_dir / "postgresql.conf", "a") as file:
                file.write("include 'harness.conf'\n")
        self.configure(
            DEFAULTS
            | {"shared_preload_libraries": ",".join(preload)}
            | dict(settings or {})
            | {"unix_socket_directories": self.socket_dir}
        )

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.destroy()
            raise

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def configure(self, settings: Mapping[str, object]) -> None:
        """Change settings for the next start or reload. None restores the server's default."""
        self.settings = {k: v for k, v in {**self.settings, **settings}.items() if v is not None}
        quoted = {k: setting_text(v).replace("'", "''") for k, v in self.settings.items()}
        path = self.data_dir / "harness.conf"
        path.write_text("".join(f"{name} = '{value}'\n" for name, value in quoted.items()))
        give_to_server(path)

    def start(self, wrapper: Path | None = None) -> Self:
        """Start, or raise CommandError with the log. `wrapper` is run in place of postgres."""
        logged = len(self.log())
        if not wrapper and os.environ.get("VALGRIND"):
            wrapper = self._valgrind_wrapper()
        try:
            self._pg_ctl("start", "--log", self.log_path, *(("-p", wrapper) if wrapper else ()))
        except CommandError as error:
            raise CommandError(f"{error}\n{self.log()[logged:]}") from None
        if self._lacks_extension:
            self._lacks_extension = False
            self.psql("CREATE EXTENSION IF NOT EXISTS pglockext")
        return self

    def stop(self, mode: str = "fast") -> None:
        """Stop in one of pg_ctl's modes (smart, fast, immediate), and close the sessions."""
        if mode == "smart":
            self.close_sessions()
        if self.is_running():
            self._pg_ctl("stop", "--mode", mode)
        self.close_sessions()

    def restart(self, settings: Mapping[str, object] | None = None, mode: str = "fast") -> None:
        self.stop(mode)
        self.configure(settings or {})
        self.start()

    def reload(self, settings: Mapping[str, object] | None = None) -> None:
        """Change settings, and wait until new sessions have them."""
        self.configure(settings or {})
        with self.connect() as session:
            loaded = session.value("SELECT pg_conf_load_time()")
            self._pg_ctl("reload")
            session.wait_for("SELECT pg_conf_load_time() > %s", [loaded])

    def crash(self, pid: int | None = None) -> None:
        """Kill one of this server's processes, and wait until the server has recovered."""
        logged = len(self.log())
        os.kill(pid or self.connect().pid, signal.SIGKILL)
        self.wait_for_log(r"(?s)reinitializing.*ready to accept", logged)
        self.close_sessions()

    def destroy(self) -> None:
        for standby in self._standbys:
            standby.destroy()
        self.stop("immediate")
        shutil.rmtree(self.socket_dir, ignore_errors=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def close_sessions(self) -> None:
        while self.sessions:
            self.sessions.pop().close()

    def is_running(self) -> bool:
        return self.data_dir.exists() and self._pg_ctl("status", check=False) == 0

    @property
    def pid(self) -> int:
        """The postmaster's."""
        return int((self.data_dir / "postmaster.pid").read_text().split()[0])

    def database(self, name: str) -> Database:
        return Database(self, name)

    def create_database(self, name: str, options: str = "", extension: bool = True) -> Database:
        """`options` is the rest of CREATE DATABASE, such as "TEMPLATE template0 ENCODING LATIN1"."""
        with self.connect() as session:
            session.execute(f"CREATE DATABASE {sql.Identifier(name).as_string(session)} {options}")
        database = self.database(name)
        if extension:
            with database.connect() as session:
                session.execute("CREATE EXTENSION IF NOT EXISTS pglockext")
        return database

    def standby(self, settings: Mapping[str, object] | None = None) -> "Cluster":
        """A running hot standby of this cluster, which is removed along with it."""
        inherited = {**self.settings, **(settings or {})}
        standby = Cluster(inherited, installation=self.installation, primary=self)
        self._standbys.append(standby)
        return standby.start()

    def catch_up(self, standby: "Cluster") -> None:
        """Flush this primary's WAL, that of open transactions too, and wait for its replay."""
        with self.connect() as here, standby.connect() as there:
            # Only a commit that wrote something flushes what came before it.
            position = here.value("SELECT pg_logical_emit_message(true, 'flush', '')::text")
            there.wait_for("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", [position])

    def demand_absent_standby(self) -> None:
        """Name a synchronous standby that is not there, and wait until commits hang."""
        self.reload({"synchronous_standby_names": "absent"})
        # It is the checkpointer that tells backends, whenever it has read the setting.
        with self.connect(synchronous_commit="on") as probe, self.connect() as observer:
            state = "SELECT wait_event = 'SyncRep' FROM pg_stat_get_activity(%s)"

            def commit_hangs() -> bool:
                pending = probe.send("SELECT pg_logical_emit_message(true, 'probe', '')")
                wait_until(lambda: pending.done() or observer.value(state, [probe.pid]), "a commit")
                if hangs := not pending.done():
                    observer.execute("SELECT pg_cancel_backend(%s)", [probe.pid])
                pending.result()
                return hangs

            wait_until(commit_hangs, "synchronous replication")

    def promote(self) -> None:
        self._pg_ctl("promote")

    def log(self) -> str:
        """The whole log. To read only what is new, keep its length and slice."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def wait_for_log(self, pattern: str, start: int = 0) -> re.Match[str]:
        return wait_until(lambda: re.search(pattern, self.log()[start:]), f"{pattern} in the log")

    def crashes(self, start: int = 0) -> list[str]:
        """The log lines that tell of a crash or a failed assertion, here or on a standby."""
        theirs = [line for standby in self._standbys for line in standby.crashes()]
        return CRASH.findall(self.log()[start:]) + theirs

    def wait_until_ready(self) -> None:
        def answers() -> bool:
            try:
                self.connect().close()
            except psycopg.OperationalError:
                return False
            return True

        wait_until(answers, "the server to accept connections")

    def _valgrind_wrapper(self) -> Path:
        """VALGRIND=1 runs servers under memcheck. VALGRIND_OPTS can add suppressions."""
        command = "valgrind --quiet --leak-check=no --error-markers=VALGRIND-ERROR,VALGRIND-END"
        path = self.folder / "valgrind"
        path.write_text(f'#!/bin/sh\nexec {command} {self.installation.program("postgres")} "$@"\n')
        path.chmod(0o755)
        return path

    def _pg_ctl(self, *arguments: object, check: bool = True) -> int:
        program = self.installation.program("pg_ctl")
        options = ("--pgdata", self.data_dir, "--timeout", int(TIMEOUT))
        return run(program, *arguments, *options, as_server=True, check=check).returncode


def _make_folder(folder: Path | None) -> Path:
    if folder is None:
        parent = local_dir() / "run"
        parent.mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=parent, prefix=""))
    # Connections are trusted, so no other user may reach the socket.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return give_to_server(folder)


def _socket_dir(folder: Path) -> Path:
    if len(bytes(folder)) <= MAX_SOCKET_DIR:
        return folder
    link = folder / "socket"
    if not link.exists():
        link.unlink(missing_ok=True)
        link.symlink_to(give_to_server(Path(tempfile.mkdtemp(dir="/tmp", prefix="pglockext."))))
    return link.resolve()
