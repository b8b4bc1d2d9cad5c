//! Whole scripts: how they are split, substituted and stepped through.

mod common;

use common::{run, transaction};
use pglockext_script::{Capture, Client, ErrorKind, Script, ScriptStep, ScriptValue};

fn parse(text: &str) -> Script {
    Script::parse(text, &[]).unwrap()
}

#[test]
fn quotes_comments_and_parentheses_keep_their_semicolons_and_colons() {
    for statement in [
        "SELECT 'a;b', 'it''s; :nothing', '12:30:00', 1::scale",
        "SELECT E'\\';', e'\\\\', '\\'",
        "SELECT \"a;\"\":b\" FROM t",
        "SELECT $$;'$$, $x$ $$; \\set $x$, a$b$, $1",
        "SELECT /* ; /* ' */ :scale */ 1 -- ; :scale '\n + 1",
        "SELECT a[1:n], a[:n], a[1:2], f(x := 1)",
        "SELECT JSON_OBJECT('a':b, 'c':'d')",
        "CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b)",
        "CREATE OR REPLACE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT 2; END",
        "COPY (SELECT stdout FROM t) TO '/dev/null'",
        "BEGIN",
    ] {
        let text = format!("{statement};END;");
        assert_eq!(run(&text).unwrap(), [statement, "END"]);
        assert_eq!(parse(&text).statements()[0].parameterized(), statement);
        assert_eq!(parse(&text).check_preparable(), Ok(()));
    }
}

#[test]
fn files_from_any_editor_read_alike() {
    let text =
        "-- title\n\n\\set a 1 + \\\n  2\n  \\SET b\\\n :a\n/* note */ ;; SELECT :b;\n\\sleep 1 ms";
    for variant in [
        text.to_owned(),
        format!("\u{feff}{text}\n\n-- end"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace("a 1", "a\u{a0}\t1"),
    ] {
        assert_eq!(run(&variant).unwrap(), ["SELECT 3", "sleep 1ms"], "{variant:?}");
    }
}

#[test]
fn each_use_of_a_variable_is_a_parameter() {
    let text = "\\set n -3\n\\set z null\nSELECT 5-:n, :n::text, a[:n], :z LIMIT :scale";
    assert_eq!(run(text).unwrap(), ["SELECT 5- -3, -3::text, a[-3], NULL LIMIT 1"]);
    let script = parse(text);
    assert_eq!(script.statements()[0].parameterized(), "SELECT 5-$1, $2::text, a[$3], $4 LIMIT $5");
    let mut client = Client::new(&script, 0, 0);
    client.step().unwrap();
    let values: Vec<_> = client.parameters(0).map(ScriptValue::to_string).collect();
    assert_eq!(values, ["-3", "-3", "-3", "NULL", "1"]);
}

#[test]
fn a_variable_in_quotes_is_substituted_but_cannot_be_prepared() {
    let text = "\\set n 4\nSELECT\n'user :n', $$:n$$";
    assert_eq!(run(text).unwrap(), ["SELECT\n'user 4', $$4$$"]);
    let error = parse(text).check_preparable().unwrap_err();
    assert_eq!((error.kind, error.line), (ErrorKind::Unsupported, 3));
    assert!(parse("SELECT 1 AS one \\gset\nSELECT ':one'").check_preparable().is_err());
    assert!(parse("SELECT 1 AS one \\gset\nSELECT 'a:two'").check_preparable().is_ok());
}

#[test]
fn a_variable_can_complete_a_name() {
    assert_eq!(run("TABLE part_:scale").unwrap(), ["TABLE part_1"]);
}

#[test]
fn sleep_takes_units_and_variables() {
    let text = "\\set t 5\n\\sleep 2\n\\sleep 3ms\n\\sleep :t US\n\\sleep -1 s";
    assert_eq!(run(text).unwrap(), ["sleep 2s", "sleep 3ms", "sleep 5µs", "sleep 0ns"]);
}

#[test]
fn exactly_one_branch_runs_and_variables_outlive_the_transaction() {
    let text = "\\set n :n + 1\n\\if :n = 1\none;\n\\elif :n < 4\n\\if :n = 2\ntwo;\n\\else\nthree;\n\\endif\n\
                \\elif 1 / (:n - 2)\nnever;\n\\else\nmany\n\\endif\nlast";
    let script = Script::parse(text, &[("n".to_owned(), ScriptValue::Int(0))]).unwrap();
    let mut client = Client::new(&script, 0, 0);
    for branch in ["one", "two", "three", "many"] {
        assert_eq!(transaction(&mut client).unwrap(), [branch, "last"]);
    }
}

#[test]
fn gset_sets_variables_from_exactly_one_row() {
    let script = parse(
        "\nSELECT * FROM t \\gset t_\n\\set next :t_id + 1\nSELECT :next, :t_note, ':t_note'",
    );
    let mut client = Client::new(&script, 0, 0);
    for (id, expected) in [("41", "SELECT 42, NULL, ''"), ("1", "SELECT 2, NULL, ''")] {
        assert_eq!(client.step(), Ok(ScriptStep::Sql(0)));
        client.capture(0, 1, [("id", Some(id)), ("note", None), ("?column?", Some(""))]).unwrap();
        assert_eq!(transaction(&mut client).unwrap(), [expected]);
    }
    for rows in [0, 2] {
        let error = client.capture(0, rows, []).unwrap_err();
        assert_eq!((error.kind, error.line), (ErrorKind::Result, 2));
    }
}

#[test]
fn aset_without_rows_sets_nothing() {
    let script = parse("SELECT 1 AS a WHERE false \\aset\nSELECT :a");
    let mut client = Client::new(&script, 0, 0);
    client.step().unwrap();
    client.capture(0, 0, []).unwrap();
    assert_eq!(client.step().unwrap_err().to_string(), "line 2: variable \"a\" is not set");
}

#[test]
fn joined_statements_share_aset_but_not_gset() {
    let script = parse("a; b \\; c \\aset\nd \\; e; \\gset\nf \\; ; g \\;");
    let shape: Vec<_> =
        script.statements().iter().map(|it| (it.joins_next(), it.capture())).collect();
    let (none, aset, gset) = (Capture::None, Capture::Aset, Capture::Gset);
    let expected = [
        (false, none),
        (true, aset),
        (false, aset),
        (true, none),
        (false, gset),
        (false, none),
        (false, none),
    ];
    assert_eq!(shape, expected);
}

#[test]
fn a_seed_repeats_each_clients_choices() {
    let script = parse("\\set r random(1, 1e15)\n:r; :default_seed; :random_seed; :client_id");
    let first = |client_id, seed| transaction(&mut Client::new(&script, client_id, seed)).unwrap();
    assert_eq!(first(3, 7), first(3, 7));
    assert_eq!(first(3, 7)[2..], ["7", "3"]);
    assert_ne!(first(3, 7)[0], first(4, 7)[0]);
    assert_eq!(first(3, 7)[1], first(4, 7)[1]);
    assert_ne!(first(3, 7)[..2], first(3, 8)[..2]);
}

#[test]
fn the_caller_can_override_automatic_variables() {
    let script =
        Script::parse("SELECT :scale", &[("scale".to_owned(), ScriptValue::Int(10))]).unwrap();
    assert_eq!(transaction(&mut Client::new(&script, 0, 0)).unwrap(), ["SELECT 10"]);
}
