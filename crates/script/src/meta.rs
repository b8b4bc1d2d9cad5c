//! Parses one backslash command.

use crate::cursor::Cursor;
use crate::error::{ErrorKind, ScriptError, ScriptResult, quoted};
use crate::expr::{self, Expr};
use crate::limits::PREFIX_BYTES;
use crate::statement::Capture;
use crate::value::Scalar;
use crate::variables::{Slot, Variables, check_name};

pub(crate) enum Meta<'a> {
    Set(Slot, Expr),
    Sleep { amount: Expr, unit_micros: u64 },
    Capture { capture: Capture, prefix: &'a str },
    If(Expr),
    Elif(Expr),
    Else,
    Endif,
}

/// The cursor stands behind the backslash, and is left at the end of the logical line.
pub(crate) fn parse<'a>(
    cursor: &mut Cursor<'a>,
    variables: &mut Variables,
    reads: &mut Vec<(Slot, usize)>,
) -> ScriptResult<Meta<'a>> {
    let name = cursor.word().unwrap_or_default();
    let meta = match name.to_ascii_lowercase().as_str() {
        "set" => {
            let missing =
                || ScriptError::syntax("\\set names no variable", "Write \\set name expression.");
            let target = cursor.word().ok_or_else(missing)?;
            check_name(target)?;
            Meta::Set(variables.declare(target), expr::parse(cursor, variables, reads)?)
        }
        "if" => Meta::If(expr::parse(cursor, variables, reads)?),
        "elif" => Meta::Elif(expr::parse(cursor, variables, reads)?),
        "else" => Meta::Else,
        "endif" => Meta::Endif,
        "sleep" => sleep(cursor, variables, reads)?,
        "gset" => capture(Capture::Gset, cursor)?,
        "aset" => capture(Capture::Aset, cursor)?,
        other => return Err(refusal(other)),
    };
    match cursor.word() {
        None => Ok(meta),
        Some(extra) => Err(ScriptError::syntax(
            format!("unexpected {} after \\{name}", quoted(extra)),
            "A meta-command takes the rest of its line; start a new one.",
        )),
    }
}

fn capture<'a>(capture: Capture, cursor: &mut Cursor<'a>) -> ScriptResult<Meta<'a>> {
    let prefix = cursor.word().unwrap_or_default();
    if prefix.len() > PREFIX_BYTES {
        let message = format!("prefix {} is too long", quoted(prefix));
        return Err(ScriptError::new(
            ErrorKind::Limit,
            message,
            format!("The limit is {PREFIX_BYTES} bytes."),
        ));
    } else if !prefix.is_empty() {
        check_name(prefix)?;
    }
    Ok(Meta::Capture { capture, prefix })
}

fn sleep<'a>(
    cursor: &mut Cursor,
    variables: &mut Variables,
    reads: &mut Vec<(Slot, usize)>,
) -> ScriptResult<Meta<'a>> {
    const USAGE: &str = "Write \\sleep, a whole number or a :variable, and us, ms or s.";
    let word = cursor.word().ok_or_else(|| ScriptError::syntax("\\sleep has no time", USAGE))?;
    let (amount, attached_unit) = if let Some(name) = word.strip_prefix(':') {
        check_name(name)?;
        let slot = variables.mention(name);
        reads.push((slot, cursor.line()));
        (Expr::Variable(slot), "")
    } else {
        let (number, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
        let invalid =
            |_| ScriptError::syntax(format!("invalid sleep time {}", quoted(word)), USAGE);
        (Expr::Constant(Scalar::Int(number.parse().map_err(invalid)?)), unit)
    };
    let unit = if attached_unit.is_empty() { cursor.word().unwrap_or("s") } else { attached_unit };
    let unit_micros = match unit.to_ascii_lowercase().as_str() {
        "us" => 1,
        "ms" => 1_000,
        "s" => 1_000_000,
        _ => return Err(ScriptError::syntax(format!("unknown time unit {}", quoted(unit)), USAGE)),
    };
    Ok(Meta::Sleep { amount, unit_micros })
}

fn refusal(name: &str) -> ScriptError {
    let hint = match name {
        "shell" | "setshell" => {
            "A script runs inside the server and starts no program; pass values in \"variables\"."
        }
        "startpipeline" | "syncpipeline" | "endpipeline" => {
            "Inside the server there are no round trips to save; remove it, and use BEGIN and COMMIT."
        }
        "setrandom" => "Write \\set name random(low, high).",
        _ => {
            return ScriptError::syntax(
                format!("unknown meta-command {}", quoted(&format!("\\{name}"))),
                "The meta-commands are \\set, \\sleep, \\gset, \\aset, \\if, \\elif, \\else and \\endif.",
            );
        }
    };
    ScriptError::new(ErrorKind::Unsupported, format!("\\{name} is not supported"), hint)
}
