//! What must hold for any text at all. The property tests and the fuzzer share it.

use pglockext_script::{Client, Script, ScriptError, ScriptStep, ScriptValue};

pub fn exercise(text: &str) {
    let given = [("n".to_owned(), ScriptValue::Text("-7".to_owned()))];
    if let Err(error) = Script::parse(text, &given).and_then(|script| run_twice(&script, text)) {
        check_error(&error, text);
    }
}

fn run_twice(script: &Script, text: &str) -> Result<(), ScriptError> {
    let mut client = Client::new(script, 1, 2);
    let (mut transactions, mut steps) = (0, 0);
    while transactions < 2 {
        steps += 1;
        assert!(steps <= 2 * (text.len() + 1), "a script has no loops");
        match client.step()? {
            ScriptStep::Sql(index) => {
                let statement = &script.statements()[index];
                assert!(!statement.parameterized().is_empty());
                assert_eq!(client.parameters(index).len(), statement.parameter_count());
                if !statement.parameterized().contains(':') && statement.parameter_count() == 0 {
                    assert_eq!(client.text(index), statement.parameterized());
                }
                let row = [("a", Some(client.text(index).len().to_string())), ("b", None)];
                client.capture(
                    index,
                    1,
                    row.iter().map(|(name, value)| (*name, value.as_deref())),
                )?;
            }
            ScriptStep::Sleep(_) => {}
            ScriptStep::End => transactions += 1,
        }
    }
    script.check_preparable()
}

fn check_error(error: &ScriptError, text: &str) {
    let lines = text.split(['\n', '\r']).count();
    assert!(error.line <= lines, "{error}");
    assert!(error.line > 0 || error.message.starts_with("script "), "{error}");
    assert!(error.message.len() < 300 && !error.hint.is_empty(), "{error}");
}
