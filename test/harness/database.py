"""One database of a cluster, and the client programs that talk to it."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .session import Session
from .system import Completed, run

if TYPE_CHECKING:
    from .cluster import Cluster


def setting_text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _startup_options(settings: dict[str, object]) -> str:
    pairs = (f"{name}={setting_text(value)}" for name, value in settings.items())
    return " ".join("-c " + re.sub(r"([\\\s])", r"\\\1", pair) for pair in pairs)


@dataclass(frozen=True)
class PgbenchResult:
    output: str

    @property
    def tps(self) -> float:
        return float(re.findall(r"^tps = ([\d.]+)", self.output, re.MULTILINE)[-1])

    @property
    def transactions(self) -> int:
        return int(re.findall(r"actually processed: (\d+)", self.output)[0])


class Database:
    def __init__(self, cluster: "Cluster", name: str) -> None:
        self.cluster = cluster
        self.name = name

    @property
    def env(self) -> dict[str, str]:
        """The variables that lead a client program here."""
        host, port = str(self.cluster.socket_dir), str(self.cluster.settings["port"])
        return {"PGHOST": host, "PGPORT": port, "PGUSER": "postgres", "PGDATABASE": self.name}

    def connect(
        self, user: str = "postgres", settings: dict[str, object] | None = None, **more: object
    ) -> Session:
        """A new session, closed when the cluster stops. Keywords are settings too."""
        wanted = (settings or {}) | more
        session = Session.open(
            host=str(self.cluster.socket_dir),
            port=self.cluster.settings["port"],
            dbname=self.name,
            user=user,
            client_encoding=wanted.pop("client_encoding", "UTF8"),
            options=_startup_options(wanted),
        )
        self.cluster.sessions.append(session)
        return session

    def run(
        self,
        program: str,
        *arguments: object,
        settings: dict[str, object] | None = None,
        **options: Any,
    ) -> Completed:
        """Run one of PostgreSQL's client programs. `options` are those of `system.run`."""
        env = self.env | {"PGOPTIONS": _startup_options(settings or {})} | options.pop("env", {})
        return run(self.cluster.installation.program(program), *arguments, env=env, **options)

    def psql(self, script: str, *arguments: object, **options: Any) -> str:
        """What psql prints for a script. It stops at the first error, which is raised."""
        usual = ("--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1")
        return self.run("psql", *usual, *arguments, input=script, **options).stdout

    def pgbench(self, *arguments: object, script: str = "", **options: Any) -> PgbenchResult:
        """Run pgbench, on the text of a custom `script` if one is given."""
        if script:
            arguments += ("--no-vacuum", "--file=-")
        done = self.run("pgbench", *arguments, input=script, **options)
        return PgbenchResult(done.stdout + done.stderr)
