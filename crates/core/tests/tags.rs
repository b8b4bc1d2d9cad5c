use pglockext_core::sql_text::tags;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn pairs(statement: &str) -> String {
    let tags = tags::of(statement).unwrap_or_default();
    tags.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("|")
}

#[test]
fn both_formats_are_read_at_either_end() {
    for (statement, expected) in [
        ("SELECT 1 /*route='%2Fcart%2F%3Aid',who='o\\'neil'*/;\r\n", "route=/cart/:id|who=o'neil"),
        ("SELECT 1; /* a='%C3%A9', b='' */", "a=é|b="),
        (
            "/*application:Shop,line:/app/x.rb:7:in `a, b'*/ SELECT 1",
            "application=Shop|line=/app/x.rb:7:in `a, b'",
        ),
        ("SELECT 1 /*job:Mail::Send*/ /* and a remark */", "job=Mail::Send"),
        ("/*+ SeqScan(t) */ /*job:a*/ SELECT 1", "job=a"),
    ] {
        assert_eq!(pairs(statement), expected, "{statement}");
    }
}

#[test]
fn anything_else_has_none() {
    for comment in [
        "",
        "/**/",
        "/*/",
        "/* fix: later */",
        "/* https://example.com */",
        "/*a='b*/",
        "/*a='b'c='d'*/",
        "/*a='%FF'*/",
        "/*a='%00'*/",
        "/*='b'*/",
        "/*a='b',*/",
        "/* /*a:b*/ */",
        "/*a:b",
        ", '/*a:b*/'",
    ] {
        assert_eq!(tags::of(&format!("SELECT 1 {comment}")), None, "{comment}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn tags_survive_any_cut(body in "[a-zé/*', ]{0,400}", max in 20_usize..300) {
        let statement = format!("SELECT {body} /*job:x*/;");
        let clipped = tags::clip(&statement, max);
        prop_assert!(clipped.len() <= max);
        prop_assert_eq!(pairs(&clipped), "job=x");
        tags::of(&body);
    }
}
