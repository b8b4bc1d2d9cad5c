"""Markdown for measured figures, and its place in a page of the manual."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness import Cluster


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---:"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine(cluster: Cluster) -> str:
    """Call it before measuring, so that the load average is that of other work."""
    with cluster.connect() as session:
        version = session.value("SHOW server_version")
    build = os.environ.get("PROFILE", "release")
    load = os.getloadavg()[0]
    return f"PostgreSQL {version}, {build} build, {os.cpu_count()} cores, load average {load:.1f} at the start."


def rewrite(page: Path, blocks: Mapping[str, str]) -> None:
    """Prints each block, and puts it between `<!-- name -->` and the next `<!-- end -->`."""
    text = page.read_text()
    for name, block in blocks.items():
        print(f"{block}\n")
        before, rest = text.split(f"<!-- {name} -->")
        text = f"{before}<!-- {name} -->\n{block}\n{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text)
