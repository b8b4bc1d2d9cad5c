//! test/server/test_query_text.py holds the same code against the server.

use pglockext_core::sql_text::{Comments, abridge, credential_tag, normalize, tokens};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn normalized(sql: &str) -> String {
    String::from_utf8(normalize(sql.as_bytes(), Comments::Drop)).unwrap()
}

#[test]
fn credentials_are_found_wherever_they_stand() {
    for (sql, tag) in [
        ("alter user bob password 'x'", "ALTER ROLE"),
        ("create role r", "CREATE ROLE"),
        ("SELECT 1; CREATE\n/* a /* b */ */ ROLE r PASSWORD 'x'", "CREATE ROLE"),
        ("ALTER TABLE t ADD x int; ALTER ROLE r PASSWORD 'x'", "ALTER ROLE"),
        ("SELECT '--'; ALTER GROUP g PASSWORD 'x'", "ALTER ROLE"),
        ("DO $$BEGIN EXECUTE 'ALTER ROLE r PASSWORD ''x'''; END$$", "ALTER ROLE"),
        ("DO $$BEGIN EXECUTE format('ALTER ROLE r PASSWORD %L', 'x'); END$$", "ALTER ROLE"),
        ("SELECT run('CREATE USER u PASSWORD ''x''')", "CREATE ROLE"),
        ("SELECT 1 -- ALTER ROLE r PASSWORD 'x'", "ALTER ROLE"),
        (r"SELECT 'a\''; ALTER ROLE r PASSWORD 'x'", "ALTER ROLE"),
        ("CREATE USER MAPPING FOR r SERVER s OPTIONS (password 'x')", "CREATE USER MAPPING"),
        ("ALTER -- note\n SERVER s OPTIONS (key 'x')", "ALTER SERVER"),
        ("CREATE SUBSCRIPTION s CONNECTION 'password=x'", "CREATE SUBSCRIPTION"),
        ("SELECT 1; ALTER SYSTEM SET a = 'x'", "ALTER SYSTEM"),
    ] {
        assert_eq!(credential_tag(sql.as_bytes()), Some(tag), "{sql}");
    }
}

#[test]
fn the_same_words_as_prose_are_left() {
    for sql in [
        "",
        "CREATE TABLE role (x int)",
        "ALTER TABLE t ALTER role SET NOT NULL",
        "/* create",
        "UPDATE log SET note = 'create user'",
        "UPDATE log SET note = '; create user with a password reset'",
        "SELECT 1 /* ; alter role */",
        r#"SELECT "; create user" FROM t"#,
    ] {
        assert_eq!(credential_tag(sql.as_bytes()), None, "{sql}");
    }
}

#[test]
fn constants_and_comments_go_and_the_shape_stays() {
    for (sql, expected) in [
        ("SELECT a-1, -2.5e-3 FROM t2 WHERE b = $2", "SELECT a-$3, $4 FROM t2 WHERE b = $2"),
        ("SELECT/* x */1 -- y", "SELECT $1"),
        ("/* x */ SELECT a$b$, $b$ $$ $b$, \"1'\"", "SELECT a$b$, $1, \"1'\""),
        ("SELECT E'a' -- c\n '\\' b', x'1F'", "SELECT $1, $2"),
        ("SELECT 'cut in the mid", "SELECT $1"),
        (
            "ALTER TABLE t ADD c numeric(9, 2) DEFAULT 7",
            "ALTER TABLE t ADD c numeric(9, 2) DEFAULT $1",
        ),
        ("TABLE t ORDER BY 1 DESC, 2 LIMIT 5", "TABLE t ORDER BY 1 DESC, 2 LIMIT $1"),
        (r"SELECT a LIKE 'x' ESCAPE '\' FROM t", "SELECT a LIKE $1 ESCAPE $2 FROM t"),
        (r"SELECT 'it\'s secret' FROM t", "SELECT $1 ..."),
        (r"SELECT 'a\' secret \' b' FROM t", "SELECT $1 ..."),
        (r"SELECT 'a\'', 'secret' FROM t", "SELECT $1 ..."),
    ] {
        assert_eq!(normalized(sql), expected);
    }
}

#[test]
fn an_abridged_statement_keeps_its_table() {
    let abridged = |sql: &str| String::from_utf8(abridge(sql.as_bytes(), 40).into()).unwrap();
    let columns = "a, extract(day FROM b), (SELECT c FROM other), d";
    assert_eq!(abridged(&format!("SELECT {columns} FROM t")), "SELECT a, ... FROM t");
    assert_eq!(abridged(&format!("/* {columns} */ DELETE FROM t")), "DELETE FROM t");
    assert_eq!(abridged("/* a */ SELECT a, b, c, d FROM t"), "/* a */ SELECT a, b, c, d FROM t");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

    #[test]
    fn any_text_is_read_whole(sql in r#"['"$\\eEuU&a1. \n;/*é-]{0,24}"#) {
        let kept = |bytes: &[u8]| bytes.iter().filter(|byte| !byte.is_ascii_whitespace()).count();
        let read: usize = tokens(sql.as_bytes()).map(|token| kept(token.text)).sum();
        prop_assert_eq!(read, kept(sql.as_bytes()));
        normalized(&sql);
    }

    #[test]
    fn no_cut_shows_a_constant(secret in r"[Z'$ ;/*-]{0,12}", form in 0..3, cut in 0_usize..80) {
        let quoted = match form {
            0 => format!("'{}'", secret.replace('\'', "''")),
            1 => format!("E'{}'", secret.replace('\'', "\\'")),
            _ => format!("$q${secret}$q$"),
        };
        let sql = format!("SELECT {quoted} FROM t WHERE a = {quoted}");
        prop_assert!(!normalized(&sql[..cut.min(sql.len())]).contains('Z'));
    }
}

#[test]
fn the_value_of_an_applications_setting_is_a_constant_without_quotes_too() {
    for (sql, expected) in [
        ("SET app.tenant = acme", "SET app.tenant = $1"),
        ("BEGIN; set local app.who TO \"Ann\"", "BEGIN; set local app.who TO $1"),
        ("UPDATE t SET place.x = y", "UPDATE t SET place.x = y"),
    ] {
        assert_eq!(normalize(sql.as_bytes(), Comments::Drop), expected.as_bytes(), "{sql}");
    }
}
