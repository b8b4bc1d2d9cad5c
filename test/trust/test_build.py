"""What `make` hands to cargo."""

import os

from harness import ROOT, Installation
from harness.system import run


def test_a_packagers_c_flags_reach_cargo_unchanged(tmp_path):
    flags = {"CC": "clang", "CFLAGS": "-O2 -fstack-protector-strong", "CPPFLAGS": "-DNAME='a b'"}
    (cargo := tmp_path / "cargo").write_text(f"#!/bin/sh\nprintenv {' '.join(flags)}\n")
    cargo.chmod(0o755)
    env = flags | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    made = run("make", "-sC", ROOT, f"PG_CONFIG={Installation.current().pg_config}", env=env)
    assert made.stdout.splitlines() == list(flags.values())
