"""Markdown for measured figures, and its place in docs/benchmarks.md."""

import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness import ROOT, Cluster
from line_plot import line_plot

PAGE = ROOT / "docs/benchmarks.md"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---:"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def plot(name: str, title: str, x_label: str, series: Mapping[str, Mapping[int, float]]) -> str:
    """Writes the image, and returns the Markdown that shows it."""
    image = f"images/{name}.svg"
    (PAGE.parent / image).write_text(line_plot(title, x_label, series))
    return f"![{title}]({image})"


def busy_share() -> float:
    """Of all cores, in the next second. The load average would still show the previous benchmark."""

    def idle_ticks() -> int:
        return int(Path("/proc/stat").read_text().split()[4])

    before = idle_ticks()
    time.sleep(1)
    return max(0, 1 - (idle_ticks() - before) / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1))


def machine(cluster: Cluster) -> str:
    """Call it before measuring, so that the load is that of other work."""
    with cluster.connect() as session:
        version = session.value("SHOW server_version")
    build = os.environ.get("PROFILE", "release")
    model = re.search(r"(?m)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{os.cpu_count()} cores of {model[1] if model else os.uname().machine}"
    return (
        f"PostgreSQL {version}, {build} build, {cores}, {busy_share():.0%} busy before the start."
    )


def rewrite(blocks: Mapping[str, str]) -> None:
    """Prints each block, and puts it between `<!-- name -->` and the next `<!-- end -->`."""
    text = PAGE.read_text()
    for name, block in blocks.items():
        print(f"{block}\n")
        before, rest = text.split(f"<!-- {name} -->")
        text = f"{before}<!-- {name} -->\n{block}\n{rest[rest.index('<!-- end -->') :]}"
    PAGE.write_text(text)
