//! Decides, once the whole script is read, which `:name` can be a variable.

use std::collections::HashSet;

use crate::error::{ScriptError, ScriptResult};
use crate::limits::PREFIX_BYTES;
use crate::script::Script;
use crate::statement::{Capture, Place, ScriptStatement};
use crate::variables::{Slot, Variables, continues_name};

/// Refuses a variable that nothing can set, and leaves colons that are plain SQL or text alone.
pub(crate) fn resolve(script: &mut Script, reads: &[(Slot, usize)]) -> ScriptResult<()> {
    let Script { statements, variables, .. } = script;
    let mut prefixes = HashSet::new();
    for statement in statements.iter().filter(|statement| statement.capture != Capture::None) {
        prefixes.insert(statement.prefix.clone());
        declare_likely_columns(statement, variables);
    }
    let can_be_set = |slot: Slot| {
        let name = variables.name(slot);
        let mut beginnings =
            (0..name.len().min(PREFIX_BYTES + 1)).filter_map(|end| name.get(..end));
        variables.is_declared(slot) || beginnings.any(|beginning| prefixes.contains(beginning))
    };

    let references = statements.iter().flat_map(|statement| &statement.references);
    let in_sql =
        references.filter(|found| found.place == Place::Bare).map(|found| (found.slot, found.line));
    let never_set = in_sql.chain(reads.iter().copied()).filter(|&(slot, _)| !can_be_set(slot));
    if let Some((slot, line)) = never_set.min_by_key(|&(_, line)| line) {
        return Err(ScriptError::undefined(variables.name(slot)).at(line));
    }

    for statement in statements {
        statement.references.retain(|found| can_be_set(found.slot));
        statement.number_parameters();
    }
    Ok(())
}

/// Only the server knows a query's columns, but their names are mostly among its words.
fn declare_likely_columns(statement: &ScriptStatement, variables: &mut Variables) {
    for word in statement
        .text
        .split(|c| !continues_name(c) && c != ':')
        .filter(|word| !word.starts_with(':'))
    {
        let name = format!("{}{word}", statement.prefix);
        if variables.find(&name).is_some() {
            variables.declare(&name);
        }
    }
}
