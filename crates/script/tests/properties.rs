mod common;

use common::{evaluate, exercise::exercise, run};
use proptest::prelude::*;
use proptest::{collection::vec, sample::select};

type Operation = fn(i64, i64) -> Option<i64>;

/// Separated by `¦`.
const FRAGMENTS: &str = "\\set a ¦\\if ¦\\elif ¦\\else\n¦\\endif\n¦\\sleep ¦\\gset¦\\aset¦\\;¦\\¦\n¦\r\n¦ ¦;¦:a¦:b¦:n¦::¦'¦\"¦E'¦$$¦\
    $é$¦--¦/*¦*/¦(¦)¦[¦]¦,¦-¦*¦<<¦ is null¦not ¦case when ¦ then ¦ end¦0¦1.5¦9223372036854775807¦random(¦permute(¦SELECT ¦é";

/// An expression with no more parentheses than its meaning needs, its value, and how tightly it binds.
fn arithmetic() -> impl Strategy<Value = (String, Option<i64>, u8)> {
    let leaf = (0..1000_i64).prop_map(|value| (value.to_string(), Some(value), 3));
    leaf.prop_recursive(5, 40, 2, |inner| {
        (inner.clone(), select(vec!['+', '-', '*', '/', '&', '#']), inner).prop_map(
            |(left, symbol, right)| {
                let (level, apply): (u8, Operation) = match symbol {
                    '&' => (0, |a, b| Some(a & b)),
                    '#' => (0, |a, b| Some(a ^ b)),
                    '+' => (1, i64::checked_add),
                    '-' => (1, i64::checked_sub),
                    '*' => (2, i64::checked_mul),
                    _ => (2, i64::checked_div),
                };
                let side =
                    |text: String, loose: bool| if loose { format!("({text})") } else { text };
                let text = format!(
                    "{}{symbol}{}",
                    side(left.0, left.2 < level),
                    side(right.0, right.2 <= level)
                );
                (text, left.1.zip(right.1).and_then(|(a, b)| apply(a, b)), level)
            },
        )
    })
}

proptest! {
    #[test]
    fn any_text_runs_or_is_refused_with_a_line(
        fragments in vec(vec(select(FRAGMENTS.split('¦').collect::<Vec<_>>()), 0..12), 20),
        noise in any::<String>(),
    ) {
        fragments.iter().for_each(|parts| exercise(&parts.concat()));
        exercise(&noise);
    }

    #[test]
    fn precedence_and_overflow_are_those_of_the_tree((text, value, _) in arithmetic()) {
        prop_assert_eq!(evaluate(&text).ok(), value.map(|value| value.to_string()));
    }

    #[test]
    fn quoted_text_passes_through(contents in vec("[;:'\"\\\\$()/*\n xé-]{0,12}", 1..5)) {
        let statements: Vec<String> = contents.iter().map(|text| format!(
            "SELECT '{}', E'{}', \"{}\", $tag${text}$tag$",
            text.replace('\'', "''"),
            text.replace('\\', "\\\\").replace('\'', "\\'"),
            text.replace('"', "\"\""),
        )).collect();
        prop_assert_eq!(run(&statements.join(";")).unwrap(), statements);
    }

    #[test]
    fn permute_is_a_bijection(size in 1..40_i64, seed: i64) {
        let image = |value| evaluate(&format!("permute({value}, {size}, {seed})")).unwrap().parse().unwrap();
        let mut images: Vec<i64> = (0..size).map(image).collect();
        images.sort_unstable();
        prop_assert_eq!(images, (0..size).collect::<Vec<_>>());
    }

    #[test]
    fn random_values_stay_in_range(low in i64::MIN..i64::MAX, bits in 1..63_u32, parameter in 2.0..1000_f64) {
        let high = low.saturating_add(1 << bits);
        for shape in ["gaussian", "exponential", "zipfian"] {
            let value = evaluate(&format!("random_{shape}({low}, {high}, {parameter})")).unwrap();
            prop_assert!((low..=high).contains(&value.parse().unwrap()));
        }
    }

    #[test]
    fn doubles_keep_fifteen_digits(value in -1e300..1e300_f64, scale in -300..0_i32) {
        let value = value * 10_f64.powi(scale);
        let written: f64 = evaluate(&format!("{value:e}")).unwrap().parse().unwrap();
        prop_assert!((written - value).abs() <= value.abs() * 1e-14);
    }
}
