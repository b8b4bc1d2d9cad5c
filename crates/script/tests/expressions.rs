//! The values in `data/expressions.txt` are pgbench's; `test/server/test_script_language.py` keeps them so.

mod common;

use common::evaluate;
use pglockext_script::{Client, Script, ScriptStep, ScriptValue};

#[test]
fn values_are_those_of_pgbench() {
    for line in include_str!("data/expressions.txt").lines() {
        let (expression, expected) = line.split_once(" => ").unwrap();
        let value = evaluate(expression).unwrap_or_else(|_| "error".to_owned());
        assert_eq!(value, expected, "{expression}");
    }
}

#[test]
fn text_variables_read_as_numbers_and_booleans() {
    let read = |text: &str| {
        let given = [("given".to_owned(), ScriptValue::Text(text.to_owned()))];
        let script = Script::parse("\\set v :given\nSELECT :v", &given).unwrap();
        let mut client = Client::new(&script, 0, 0);
        client.step().ok().and_then(|_| client.parameters(0).next().cloned())
    };
    assert_eq!(read("-12"), Some(ScriptValue::Int(-12)));
    assert_eq!(read("1.50"), Some(ScriptValue::Double(1.5)));
    assert_eq!(read("t"), Some(ScriptValue::Bool(true)));
    assert_eq!(read("OFF"), Some(ScriptValue::Bool(false)));
    assert_eq!(read("null"), Some(ScriptValue::Null));
    for unreadable in ["", "o", "12 monkeys", "99999999999999999999"] {
        assert_eq!(read(unreadable), None, "{unreadable}");
    }
}

/// Compares the shares of 1 to 10 with the distribution's own, within five standard errors.
fn assert_distribution(call: &str, weight: impl Fn(f64) -> f64) {
    const DRAWS: usize = 20_000;
    let script = Script::parse(&format!("\\set v {call}\nSELECT :v"), &[]).unwrap();
    let mut client = Client::new(&script, 0, 1);
    let mut counts = [0.0; 10];
    for _ in 0..DRAWS {
        assert_eq!(client.step(), Ok(ScriptStep::Sql(0)));
        counts[client.text(0)["SELECT ".len()..].parse::<usize>().unwrap() - 1] += 1.0;
        client.restart();
    }
    let total: f64 = (1..=10).map(|value| weight(value.into())).sum();
    for (value, count) in (1..=10).zip(counts) {
        let expected = DRAWS as f64 * weight(value.into()) / total;
        assert!(
            (count - expected).abs() < 5.0 * expected.sqrt(),
            "{call}: {value} came {count} times, not {expected}"
        );
    }
}

#[test]
fn random_functions_follow_their_distributions() {
    assert_distribution("random(1, 10)", |_| 1.0);
    assert_distribution("random_exponential(1, 10, 3)", |k| (-3.0 * k / 10.0).exp());
    assert_distribution("random_exponential(1, 10, 1e-30)", |_| 1.0);
    assert_distribution("random_zipfian(1, 10, 1.5)", |k| k.powf(-1.5));
    assert_distribution("random_zipfian(1, 10, 1)", |k| 1.0 / k);
    assert_distribution("random_zipfian(1, 10, 0.5)", |k| k.powf(-0.5));
    let bell = |x: f64| (-((x - 5.0) * 2.5 / 5.0).powi(2) / 2.0).exp();
    assert_distribution("random_gaussian(1, 10, 2.5)", |k| {
        bell(k - 1.0) + 4.0 * bell(k - 0.5) + bell(k)
    });
}
