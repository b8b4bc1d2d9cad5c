"""Reads the HTML report."""

import os
from html.parser import HTMLParser

from harness.system import run


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.sections, self._section = [], set(), {}, None
        self.elements = []
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.elements.append((tag, dict(attrs)))
        self.attributes |= {name for name, _ in attrs}
        if tag == "section":
            self._section = dict(attrs)["id"]

    def handle_data(self, data):
        if self._section:
            self.sections[self._section] = self.sections.get(self._section, "") + data


def in_chromium(program, folder, page):
    """The document as the browser built it."""
    (folder / "report.html").write_text(page)
    options = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
                 --disable-background-networking --disable-component-update""".split()
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    profile = f"--user-data-dir={folder / 'profile'}"
    return Page(
        run(program("chromium"), *options, profile, (folder / "report.html").as_uri()).stdout
    )
