"""Other extensions, to run beside."""

import os
import shutil
import tempfile

from .installation import Installation
from .system import ROOT, run


def build_wait_sampling(installation: Installation) -> str | None:
    """Builds it into the private installation, from the source that the tasks fetch; else says why not."""
    source = os.environ.get("WAIT_SAMPLING_SRC", "")
    if installation.has_library("pg_wait_sampling"):
        return None
    if installation.major >= 18:
        return "not for PostgreSQL 18, which needs a newer pg_wait_sampling than Debian stable's"
    if not os.path.isdir(source):
        return "this server has no pg_wait_sampling"
    # A packaged server names the compiler and the flags of the machine that built it.
    compiler = (
        "CC=cc",
        f"CFLAGS=-O2 -idirafter {ROOT}/scripts/include",
        "PROFILE=",
        "with_llvm=no",
    )
    server = (f"PG_CONFIG={installation.pg_config}", f"DESTDIR={installation.root}")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(source, folder, dirs_exist_ok=True)
        run("make", "-C", folder, "USE_PGXS=1", *compiler, *server, "install")
    return None
