//! Prints what one transaction of the script on standard input would run.

use std::error::Error;
use std::io;
use std::process::ExitCode;

use pglockext_script::{Client, Script, ScriptStep};

fn dry_run() -> Result<(), Box<dyn Error>> {
    let script = Script::parse(&io::read_to_string(io::stdin())?, &[])?;
    let mut client = Client::new(&script, 0, 0);
    loop {
        match client.step()? {
            ScriptStep::Sql(index) => println!("{};", client.text(index)),
            ScriptStep::Sleep(time) => println!("-- sleep {time:?}"),
            ScriptStep::End => return Ok(()),
        }
    }
}

fn main() -> ExitCode {
    let Err(error) = dry_run() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}
