#![allow(dead_code, reason = "each test file uses a part")]

pub mod exercise;

use pglockext_script::{Client, Result, Script, Step};

/// The rest of the client's transaction, as text.
pub fn transaction(client: &mut Client) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    loop {
        match client.step()? {
            Step::Sql(index) => steps.push(client.text(index).to_owned()),
            Step::Sleep(time) => steps.push(format!("sleep {time:?}")),
            Step::End => return Ok(steps),
        }
    }
}

pub fn run(text: &str) -> Result<Vec<String>> {
    transaction(&mut Client::new(&Script::parse(text, &[])?, 0, 0))
}

pub fn evaluate(expression: &str) -> Result<String> {
    Ok(run(&format!("\\set v {expression}\n:v"))?.concat())
}
