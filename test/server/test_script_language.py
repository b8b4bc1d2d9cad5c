"""The script language, with pgbench as the oracle."""

import re

import pytest

from harness import ROOT

CASES = [
    line.split(" => ")
    for line in (ROOT / "crates/script/tests/data/expressions.txt").read_text().splitlines()
]


def comparable(major):
    """pgbench 15 changed the generator behind permute()."""
    return [case for case in CASES if major >= 15 or not case[0].startswith("permute")]


def test_the_recorded_values_are_those_of_pgbench(db, major):
    def pgbench(script):
        return db.run("pgbench", "-n", "-t1", "-f-", input=script, check=False)

    valid = [case for case in comparable(major) if case[1] != "error"]
    done = pgbench("".join(f"\\set v debug({text})\n" for text, _ in valid))
    printed = dict(re.findall(r"command=(\d+)\): (?:\w+ )?(\S+)", done.stderr))
    assert [value.replace("null", "NULL") for value in printed.values()] == [v for _, v in valid]
    for text in (text for text, value in CASES if value == "error"):
        failed = pgbench(f"\\set v {text}\n")
        assert failed.returncode != 0 and "connection" not in failed.stderr, text


def test_load_script_sends_the_server_what_pgbench_sends(db, session, major):
    session.execute("CREATE TABLE seen (sender text, step int, sent text, UNIQUE (sender, step))")
    valid = [text for text, value in comparable(major) if value not in ("error", "NULL")]
    record = "INSERT INTO seen VALUES (':sender', {}, {}) ON CONFLICT DO NOTHING;\n"
    script = "".join(f"\\set v {text}\n" + record.format(n, "':v'") for n, text in enumerate(valid))
    script += (
        "SELECT 6 * 7 AS answer, 'a;b' AS words, true AS yes \\gset got_\r\n"
        "\\if :got_yes AND :got_answer = \\\r\n 42 \r\n"
        + record.format(-1, "':got_words' || $q$; :got_answer 12:30 :none$q$ || :got_answer::text")
        + "\\endif\n"
    )
    db.pgbench("-t1", "-Dsender=pgbench", script=script)
    run = "SELECT * FROM pglockext.load_script(%s, %s, clients => 1, duration => '100ms')"
    assert session.row(run, [script, '{"sender": "ours"}']).first_error is None
    sent = "SELECT step, sent FROM seen WHERE sender = %s ORDER BY step"
    assert len(session.rows(sent, ["pgbench"])) == len(valid) + 1
    assert session.rows(sent, ["ours"]) == session.rows(sent, ["pgbench"])


@pytest.mark.parametrize("prepared", [False, True])
def test_built_in_scripts_run_unchanged(db, session, prepared):
    db.pgbench("--initialize", "--init-steps=dtGp")
    run = """SELECT * FROM pglockext.load_script(%s, clients => 1, duration => '200ms', prepared => %s)"""
    for name in ["tpcb-like", "simple-update", "select-only"]:
        shown = db.run("pgbench", f"--show-script={name}")
        result = session.row(run, [shown.stdout + shown.stderr, prepared])
        assert (result.state, result.first_error) == ("done", None)
        assert result.transactions > 0
    written = session.value("SELECT sum(delta) FROM pgbench_history")
    assert written == session.value("SELECT sum(abalance) FROM pgbench_accounts") is not None


@pytest.mark.parametrize(
    "script",
    [
        "\\set x 0\nSELECT 1 AS x \\; SELECT :x AS y \\aset\nINSERT INTO seen VALUES (':x :y');",
        "\\set x 7\nINSERT INTO seen VALUES (\\:x || (ARRAY[1, 2])[1\\:2]\\:\\:text);",
        "INSERT INTO seen VALUES (E'a' -- it's\n  'b\\';c');",
        "\\set d 99.6e-2\n\\sleep :d s\nINSERT INTO seen VALUES (:d);",
    ],
)
def test_corners_of_the_language_are_as_in_pgbench(db, session, script):
    session.execute("CREATE TABLE seen (sent text)")
    db.pgbench("-t1", script=script)
    theirs = session.column("DELETE FROM seen RETURNING sent")
    run = "SELECT * FROM pglockext.load_script(%s, clients => 1, duration => '100ms')"
    result = session.row(run, [script])
    assert result.first_error is None and "Timeout:PgSleep" not in (result.wait_events or {})
    assert session.column("SELECT DISTINCT sent FROM seen") == theirs
