#!/usr/bin/env python3
"""Turn each feature's schema.toml into the install script, the upgrade script and the reference.

Each SQL object is declared once, with its comments, so the catalog and the manual cannot
disagree. docs/internals/schema.md describes the format. With --check nothing is written, and the
exit status says whether the files are up to date.
"""

import argparse
import hashlib
import sys
from pathlib import Path

import schema_markdown
import schema_sql
import schema_upgrade
from schema_model import SchemaError, load

ROOT = Path(__file__).resolve().parent.parent
RELEASED = ROOT / "sql/released.sha256"


def default_version() -> str:
    for line in (ROOT / "pglockext.control").read_text().splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "default_version":
            return value.strip(" '")
    raise SchemaError("pglockext.control has no default_version")


def releases() -> dict[str, str]:
    """Each released version's install script, oldest first. No listed script may have changed."""
    scripts = {}
    for line in filter(str.strip, RELEASED.read_text().splitlines()):
        checksum, name = line.split()
        text = (RELEASED.parent / name).read_text(encoding="utf-8")
        if hashlib.sha256(text.encode()).hexdigest() != checksum:
            raise SchemaError(f"sql/{name} is released and must not change; restore it from git")
        if name.count("--") == 1:
            scripts[name.removeprefix("pglockext--").removesuffix(".sql")] = text
    return scripts


def outputs() -> dict[Path, str]:
    features = load(ROOT / "src")
    version, released, script = default_version(), releases(), schema_sql.render(features)
    files = {ROOT / "docs/reference.md": schema_markdown.render(features)}
    if version not in released:
        last = list(released)[-1]
        upgrade = schema_upgrade.render(last, released[last], script)
        files[ROOT / f"sql/pglockext--{version}.sql"] = script
        files[ROOT / f"sql/pglockext--{last}--{version}.sql"] = upgrade
    elif script != released[version]:
        raise SchemaError(f"{version} is released; raise the version to change its objects")
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a file is out of date")
    check = parser.parse_args().check
    try:
        wanted = outputs()
    except SchemaError as error:
        sys.exit(f"schema: {error}")
    for path, text in wanted.items():
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue
        if check:
            sys.exit(f"schema: {path.relative_to(ROOT)} is out of date; run `make schema`")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
