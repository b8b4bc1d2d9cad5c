"""Processes, folders and waiting."""

import fcntl
import os
import pwd
import resource
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
# Seconds. Only a failing test waits this long, so it can be generous.
TIMEOUT = 90.0
# PostgreSQL refuses to run as root.
SERVER_USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

T = TypeVar("T")
Completed = subprocess.CompletedProcess[str]


class CommandError(Exception):
    """A program failed. The message has its output."""


def wait_until(condition: Callable[[], T | None], what: str = "", timeout: float = TIMEOUT) -> T:
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return result


def clean_environment() -> dict[str, str]:
    """Ours, without what could lead a program to another server or change its messages."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PG", "MAKE"))}
    return kept | {"LC_MESSAGES": "C", "LANGUAGE": ""}


def run(
    *command: object,
    as_server: bool = False,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> Completed:
    """Run a program and capture its output. `options` go to subprocess.run."""
    words = [str(word) for word in command]
    if as_server:
        options.setdefault("cwd", "/")
        if SERVER_USER:
            options |= {"user": SERVER_USER.pw_uid, "group": SERVER_USER.pw_gid, "extra_groups": []}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run(
        words, env=clean_environment() | dict(env or {}), text=True, errors="replace", **options
    )
    if check and done.returncode != 0:
        output = (done.stdout or "") + (done.stderr or "")
        raise CommandError(f"{shlex.join(words)} exited with {done.returncode}\n{output}")
    return done


def give_to_server(path: Path) -> Path:
    if SERVER_USER:
        os.chown(path, SERVER_USER.pw_uid, SERVER_USER.pw_gid)
    return path


@cache
def local_dir() -> Path:
    """The git-ignored state folder, somewhere that the server's user can reach."""
    run("bash", "-ec", "source scripts/setup.sh; need_local", cwd=ROOT)
    return (ROOT / ".local").resolve()


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Keep other runs in this checkout out of `folder` meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def allow_many_connections() -> None:
    """Raise the limit on open files for this process, and the servers and pgbench that it starts."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
