//! What is refused, and the line that is blamed.

mod common;

use common::{evaluate, run};
use pglockext_script::ErrorKind::{self, *};
use pglockext_script::{Client, Script, ScriptValue, limits};

const REFUSED: &[(&str, ErrorKind, &str)] = &[
    ("-- nothing\n;", Syntax, "script is empty"),
    ("a;\n\0", Syntax, "line 2: script contains a zero byte"),
    ("a;\n\\shell ls", Unsupported, "line 2: \\shell is not supported"),
    ("\\setshell x ls", Unsupported, "line 1: \\setshell is not supported"),
    ("\\startpipeline", Unsupported, "line 1: \\startpipeline is not supported"),
    ("\ncopy t from stdin;", Unsupported, "line 2: COPY with STDIN is not supported"),
    ("SELECT\n:'scale'", Unsupported, "line 2: psql's :'name' and :\"name\" are not supported"),
    ("\\echo hi", Syntax, "line 1: unknown meta-command \"\\echo\""),
    ("a;\nSELECT\n'x;\nb;", Syntax, "line 3: unterminated string"),
    ("SELECT\n1,\u{a0}2", Syntax, "line 2: invisible character U+00A0 in SQL"),
    ("SELECT \"x", Syntax, "line 1: unterminated quoted name"),
    ("SELECT $a$ $b$", Syntax, "line 1: unterminated dollar-quoted string"),
    ("a;\n/* /* */\n", Syntax, "line 2: unterminated comment"),
    ("SELECT\n(1;\nSELECT 2;", Syntax, "line 2: unterminated parenthesis"),
    ("SELECT\n1);", Syntax, "line 2: unmatched \")\""),
    ("SELECT 1,\r\n:typo;", UndefinedVariable, "line 2: variable \"typo\" is not set"),
    ("a \\gset p_\n\\sleep :q_x", UndefinedVariable, "line 2: variable \"q_x\" is not set"),
    ("\\set", Syntax, "line 1: \\set names no variable"),
    ("\\set 1x 1", Syntax, "line 1: invalid variable name \"1x\""),
    ("\\set x\na;", Syntax, "line 1: expression ends too early"),
    ("\\set x 1;", Syntax, "line 1: unexpected character \";\" in expression"),
    ("\\set x 1 + \\\n * 2", Syntax, "line 2: unexpected \"*\" in expression"),
    ("\\set x 1 -- one", Syntax, "line 1: unexpected word \"one\" in expression"),
    ("\\set x rnd(1)", Syntax, "line 1: unknown function \"rnd\""),
    ("\\set x random(1)", Syntax, "line 1: wrong number of arguments for random(): 1"),
    ("\\sleep 0.5 s", Syntax, "line 1: invalid sleep time \"0.5\""),
    ("\\sleep 1 min", Syntax, "line 1: unknown time unit \"min\""),
    ("a;\n\\set x 1\n\\gset", Syntax, "line 3: \\gset or \\aset follows no SQL statement"),
    ("a;\n\\if 1\nb;", Syntax, "line 2: \\if has no \\endif"),
    ("a;\n\\endif", Syntax, "line 2: \\endif has no \\if"),
    ("\\if 1\n\\else\n\\elif 1\n\\endif", Syntax, "line 3: \\elif follows \\else"),
    ("\\if 1\n\\else if 2\n\\endif", Syntax, "line 2: unexpected \"if\" after \\else"),
];

#[test]
fn faults_are_refused_before_anything_runs() {
    for &(text, kind, message) in REFUSED {
        let error = Script::parse(text, &[]).unwrap_err();
        assert_eq!((error.kind, error.to_string().as_str()), (kind, message));
    }
}

#[test]
fn faults_at_run_time_have_their_line_and_sqlstate() {
    for (expression, sqlstate) in
        [("1 / 0", "22012"), ("int(1e30)", "22003"), ("not 1", "22023"), (":x", "42P02")]
    {
        let error = run(&format!("a;\n\\set x {expression}")).unwrap_err();
        assert_eq!((error.line, error.sqlstate()), (2, sqlstate));
    }
}

#[test]
fn depth_is_bounded_in_every_shape() {
    for (open, close) in
        [("(", ")"), ("- ", ""), ("abs(", ")"), ("", "+1"), ("case when 1 then ", " end")]
    {
        let nested =
            |depth: usize| evaluate(&format!("{}1{}", open.repeat(depth), close.repeat(depth)));
        assert!(nested(limits::EXPRESSION_DEPTH - 1).is_ok(), "{open}{close}");
        assert_eq!(nested(limits::EXPRESSION_DEPTH).unwrap_err().kind, Limit);
        assert_eq!(nested(40_000).unwrap_err().kind, Limit);
    }
    let nested =
        |depth: usize| run(&format!("{}a;{}", "\\if 1\n".repeat(depth), "\\endif\n".repeat(depth)));
    assert_eq!(nested(limits::IF_DEPTH).unwrap(), ["a"]);
    assert_eq!(nested(limits::IF_DEPTH + 1).unwrap_err().kind, Limit);
}

#[test]
fn sizes_are_bounded() {
    let longest = "x".repeat(limits::SCRIPT_BYTES);
    assert!(Script::parse(&longest, &[]).is_ok());
    assert_eq!(Script::parse(&format!("{longest};"), &[]).unwrap_err().kind, Limit);

    let script = Script::parse(
        &":v,".repeat(limits::PARAMETERS + 1),
        &[("v".to_owned(), ScriptValue::Text(longest))],
    )
    .unwrap();
    assert_eq!(script.check_preparable().unwrap_err().kind, Limit);
    assert_eq!(Client::new(&script, 0, 0).step().unwrap_err().kind, Limit);
}
