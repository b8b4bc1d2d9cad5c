"""A private copy of a PostgreSQL installation, with the extension installed in it.

PostgreSQL finds its files relative to its programs, so a copy that keeps the layout works,
and `make install DESTDIR=...` fills it without touching the original.
"""

import hashlib
import os
import re
import shutil
from functools import cache
from pathlib import Path
from typing import Any

from .system import ROOT, exclusively, give_to_server, local_dir, run

PROGRAMS = """initdb pg_basebackup pg_checksums pg_config pg_controldata pg_ctl pg_dump pg_dumpall
    pg_isready pg_resetwal pg_restore pg_rewind pg_upgrade pgbench postgres psql vacuumdb"""


class Installation:
    """With `extension=False` the copy is left as stock, for a package to be unpacked into.

    `source` is another checkout to build, such as that of an earlier release.
    """

    def __init__(
        self, pg_config: str, profile: str = "release", extension: bool = True, source: Path = ROOT
    ) -> None:
        self.source = source
        self.pg_config = os.path.abspath(shutil.which(pg_config) or pg_config)
        self.profile = profile
        lines = run(self.pg_config).stdout.splitlines()
        self._config = {k.strip(): v.strip() for k, _, v in (s.partition("=") for s in lines)}
        self.version = self._config["VERSION"]
        self.major = int(re.findall(r"\d+", self.version)[0])

        # An upgraded or rebuilt server gets a new copy.
        server = Path(self._config["BINDIR"], "postgres")
        identity = f"{server} {server.stat().st_mtime} {PROGRAMS}"
        digest = hashlib.sha256(identity.encode()).hexdigest()[:6]
        self.name = f"pg{self.major}-{digest}"
        self._home = local_dir() / "installations" / self.name
        self.root = self._home / (
            (profile if source == ROOT else "other") if extension else "stock"
        )
        self.bindir = self._private("BINDIR")
        self.pkglibdir = self._private("PKGLIBDIR")
        self.sharedir = self._private("SHAREDIR")
        with exclusively(self._home):
            if source != ROOT:
                shutil.rmtree(self.root, ignore_errors=True)
            if not self.root.exists():
                self._copy()
            self._add_pgtap()
            if extension:
                self.make("install", f"DESTDIR={self.root}", stderr=None)

    @staticmethod
    @cache
    def current() -> "Installation":
        """The one that PG_CONFIG and PROFILE name."""
        environment = os.environ.get
        return Installation(
            environment("PG_CONFIG", "pg_config"), environment("PROFILE", "release")
        )

    def program(self, name: str) -> Path:
        return self.bindir / name

    def has_library(self, name: str) -> bool:
        return (self.pkglibdir / f"{name}.so").exists()

    def make(self, *arguments: str, **options: Any) -> str:
        """Run the project's Makefile for this server."""
        chosen = [f"PG_CONFIG={self.pg_config}", f"PROFILE={self.profile}"]
        # An older checkout below this one would get the wrapper of our .cargo/config.toml.
        chosen.append(f"RUSTC_WRAPPER={os.environ.get('RUSTC_WRAPPER', '')}")
        return run("make", "-sC", self.source, *chosen, *arguments, **options).stdout

    def initdb(self, data_dir: Path, *options: str) -> None:
        """Make a data directory, by copying one that initdb made with the same options."""
        digest = hashlib.sha256(repr(options).encode()).hexdigest()[:6]
        templates = self._home / "templates"
        template = templates / digest
        with exclusively(templates):
            if not template.exists():
                draft = give_to_server(templates) / "draft"
                shutil.rmtree(draft, ignore_errors=True)
                usual = ("--no-sync", "--auth=trust", "-U", "postgres", "--locale=C", "-E", "UTF8")
                run(self.program("initdb"), *usual, *options, draft, as_server=True)
                draft.rename(template)
        run("cp", "-a", template, data_dir)

    def _private(self, key: str, root: Path | None = None) -> Path:
        return (root or self.root) / self._config[key].lstrip("/")

    def _copy(self) -> None:
        draft = self._home / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        unwanted = shutil.ignore_patterns("pglockext*", "*.a", "bitcode", "doc", "man", "terminfo")
        for key in ("PKGLIBDIR", "SHAREDIR"):
            target = self._private(key, draft)
            shutil.copytree(self._config[key], target, symlinks=True, ignore=unwanted)
        bindir = self._private("BINDIR", draft)
        bindir.mkdir(parents=True, exist_ok=True)
        for name in PROGRAMS.split():
            if (program := Path(self._config["BINDIR"], name)).exists():
                shutil.copy(program, bindir)
        if not run(bindir / "pg_config", "--sharedir").stdout.startswith(str(draft)):
            prefix = Path(self._config["BINDIR"]).parent
            for program in bindir.iterdir():
                _move_conda_prefix(program, prefix, self.bindir.parent)
        if not (translations := self._private("LOCALEDIR", draft)).exists():
            translations.parent.mkdir(parents=True, exist_ok=True)
            translations.symlink_to(self._config["LOCALEDIR"])
        run("chmod", "-R", "a+rX", draft)
        draft.rename(self.root)

    def _add_pgtap(self) -> None:
        extensions = self.sharedir / "extension"
        if "PGTAP_DIR" in os.environ and not (extensions / "pgtap.control").exists():
            for file in Path(os.environ["PGTAP_DIR"]).glob("pgtap*"):
                shutil.copy(file, extensions)


def _move_conda_prefix(program: Path, old: Path, new: Path) -> None:
    """Do to a copied program what conda did when it installed the original.

    Its builds ignore their location. Instead their paths are compiled in with room to spare,
    and overwritten at installation.
    """

    def moved(match: re.Match[bytes]) -> bytes:
        path = bytes(new) + match[1]
        if len(path) >= len(match[0]):
            raise RuntimeError(f"cannot make a private copy of {old}: {new} is too long a path")
        return path.ljust(len(match[0]), b"\0")

    pattern = re.escape(bytes(old)) + rb"(/(?:bin|lib|share)[\w/]*)\0+"
    program.write_bytes(re.sub(pattern, moved, program.read_bytes()))
