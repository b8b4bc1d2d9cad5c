"""The check of the layers notices what it is for, and the build without load generators is whole."""

import re

import pytest

from harness import ROOT
from layers import problems
from schema_model import load
from schema_sql import render


@pytest.mark.parametrize(
    ("file", "code", "complaint"),
    [
        ("pg/a.rs", "use crate::{pg::b, store::{c, d}};", "pg may not import store"),
        (
            "capture/a/mod.rs",
            "fn f() { super::super::sampler::g() }",
            "capture may not import sampler",
        ),
        ("features/a/x.rs", "use crate::features::b::y;", "features/a may not import features/b"),
        ("features/a/mod.rs", "use super::b;", "features/a may not import features/b"),
        ("stray.rs", "", "stray is not one of"),
        ("sql/a.rs", "pub struct Row; mod b { pub enum Row {} }", "the type Row is in"),
        ("features/a/x.rs", "use super::y; use crate::{pg, store::z}; // crate::features::b", None),
    ],
)
def test_the_check_of_the_layers(tmp_path, file, code, complaint):
    path = tmp_path / "src" / file
    path.parent.mkdir(parents=True)
    path.write_text(code)
    found = problems(tmp_path)
    assert found and complaint in found[0] if complaint else not found


def test_each_load_function_has_a_stand_in():
    script = render(load(ROOT / "src"))
    stand_ins = (ROOT / "src/features/load/absent.rs").read_text()
    symbols = set(re.findall(r"pglockext_load_\w+(?=';)", script))
    assert symbols and set(re.findall(r"pglockext_load_\w+", stand_ins)) == symbols
