//! Prints what one transaction of the script on standard input would run.

use std::error::Error;
use std::io;
use std::process::ExitCode;

use pglockext_script::{Client, Script, Step};

fn dry_run() -> Result<(), Box<dyn Error>> {
    let script = Script::parse(&io::read_to_string(io::stdin())?, &[])?;
    let mut client = Client::new(&script, 0, 0);
    loop {
        match client.step()? {
            Step::Sql(index) => println!("{};", client.text(index)),
            Step::Sleep(time) => println!("-- sleep {time:?}"),
            Step::End => return Ok(()),
        }
    }
}

fn main() -> ExitCode {
    let Err(error) = dry_run() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}
