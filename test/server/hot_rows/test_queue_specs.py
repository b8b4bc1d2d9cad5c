"""The row queue's isolation specs are written for chain. Every setting must give their output."""

import shutil

import pytest

from harness import ROOT
from harness.system import CommandError

SPECS = sorted((ROOT / "test/specs").glob("row_queue_*.spec"))


@pytest.mark.parametrize("setting", ["off", "key_lock"])
def test_the_specs_give_the_same_output(server, tmp_path, setting):
    (tmp_path / "specs").mkdir()
    shutil.copytree(ROOT / "test/expected", tmp_path / "expected")
    for spec in SPECS:
        text = spec.read_text()
        assert "row_queue = chain" in text
        changed = text.replace("row_queue = chain", f"row_queue = {setting}")
        (tmp_path / "specs" / spec.name).write_text(changed)
    try:
        server.installation.make(
            "installcheck",
            "REGRESS=",
            f"ISOLATION={' '.join(spec.stem for spec in SPECS)}",
            f"EXTRA_REGRESS_OPTS=--inputdir={tmp_path} --outputdir={tmp_path}",
            env=server.database("postgres").env,
        )
    except CommandError as error:
        pytest.fail("".join(path.read_text() for path in tmp_path.glob("*.diffs")) or str(error))
    assert len(list(tmp_path.glob("results/*.out"))) == len(SPECS) > 0
