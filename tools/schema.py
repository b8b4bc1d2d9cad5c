#!/usr/bin/env python3
"""Turn schema/*.toml into the install script and the reference.

Each SQL object is declared once, with its comments, so the catalog and the manual cannot
disagree. docs/testing.md describes the format. With --check nothing is written, and the
exit status says whether both files are up to date.
"""

import argparse
import sys
from pathlib import Path

import schema_markdown
import schema_sql
from schema_model import SchemaError, load

ROOT = Path(__file__).resolve().parent.parent


def default_version() -> str:
    for line in (ROOT / "pglockext.control").read_text().splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "default_version":
            return value.strip(" '")
    raise SchemaError("pglockext.control has no default_version")


def outputs() -> dict[Path, str]:
    features = load(ROOT / "schema")
    return {
        ROOT / f"sql/pglockext--{default_version()}.sql": schema_sql.render(features),
        ROOT / "docs/reference.md": schema_markdown.render(features),
    }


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
