#!/usr/bin/env python3
"""Check the shape of the code: imports go one way, and no two public types share a name."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each may import from those before it. The features come last, and none imports another.
LAYERS = ["pg", "sql", "store", "lookup", "archive", "graph", "capture", "sampler", "features"]
PATH = re.compile(r"\b(?:crate|super)(?:::super)*::(?:\w+::)*(?:\w+|\*|\{[^;]*\})")


def code_of(file: Path) -> str:
    return re.sub(r"//.*", "", file.read_text(encoding="utf-8"))


def expand(path: str) -> Iterator[list[str]]:
    """Each path that `a::{b, c::{d, e}}` names."""
    prefixes: list[list[str]] = [[]]
    current: list[str] = []
    for token in [*re.findall(r"\w+|[{},*]", path), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + current)
        elif token not in ",}":
            current.append(token)
            continue
        elif current:
            yield prefixes[-1] + current
        if token == "}":
            prefixes.pop()
        current = []


def part_of(module: list[str]) -> tuple[str, ...]:
    """A layer, or one feature."""
    return tuple(module[: 2 if module[:1] == ["features"] else 1])


def wrong_imports(source: Path) -> Iterator[str]:
    for file in sorted(set(source.rglob("*.rs")) - {source / "lib.rs"}):
        module = list(file.relative_to(source).with_suffix("").parts)
        own = part_of(module)
        if own[0] not in LAYERS:
            yield f"{file}: {own[0]} is not one of {', '.join(LAYERS)}"
            continue
        for path in (path for found in PATH.findall(code_of(file)) for path in expand(found)):
            base = [] if path[0] == "crate" else [name for name in module if name != "mod"]
            steps = path.count("super")
            used = part_of(base[: len(base) - steps] + path[max(steps, 1) :])
            if used != own and used[0] not in LAYERS[: LAYERS.index(own[0])]:
                yield f"{file}: {'/'.join(own)} may not import {'/'.join(used)}"


def shared_names(files: list[Path]) -> Iterator[str]:
    places = defaultdict(list)
    for file in files:
        for name in re.findall(
            r"\bpub (?:unsafe )?(?:struct|enum|trait|type) (\w+)", code_of(file)
        ):
            places[name].append(str(file))
    for name, where in places.items():
        if len(where) > 1:
            yield f"the type {name} is in {' and '.join(where)}"


def problems(root: Path) -> list[str]:
    sources = sorted([*root.glob("src/**/*.rs"), *root.glob("crates/*/src/**/*.rs")])
    return [*wrong_imports(root / "src"), *shared_names(sources)]


if __name__ == "__main__":
    sys.exit("\n".join(problems(ROOT)) or None)
