#![allow(dead_code, reason = "each test file uses a part")]

pub mod exercise;

use pglockext_script::{Client, Script, ScriptResult, ScriptStep};

/// The rest of the client's transaction, as text.
pub fn transaction(client: &mut Client) -> ScriptResult<Vec<String>> {
    let mut steps = Vec::new();
    loop {
        match client.step()? {
            ScriptStep::Sql(index) => steps.push(client.text(index).to_owned()),
            ScriptStep::Sleep(time) => steps.push(format!("sleep {time:?}")),
            ScriptStep::End => return Ok(steps),
        }
    }
}

pub fn run(text: &str) -> ScriptResult<Vec<String>> {
    transaction(&mut Client::new(&Script::parse(text, &[])?, 0, 0))
}

pub fn evaluate(expression: &str) -> ScriptResult<String> {
    Ok(run(&format!("\\set v {expression}\n:v"))?.concat())
}
