//! Turns a script's text into a flat list of commands.

use crate::cursor::Cursor;
use crate::error::{ErrorKind, ScriptError, ScriptResult};
use crate::expr::Expr;
use crate::limits::IF_DEPTH;
use crate::meta::{self, Meta};
use crate::script::{Action, Command, Script};
use crate::statement::Capture;
use crate::variables::Slot;
use crate::{resolve, sql};

/// An `\if` whose `\endif` is still to come. It holds the skips that have no target yet.
struct OpenIf {
    line: usize,
    /// Taken when the current branch's condition fails; `None` in the `\else` branch.
    to_next_branch: Option<usize>,
    to_end: Vec<usize>,
}

struct Compiler {
    script: Script,
    open_ifs: Vec<OpenIf>,
    /// Variables that meta-commands read, with their lines.
    reads: Vec<(Slot, usize)>,
    /// The first statement of the `\;` group just read, while nothing else has come after it.
    group_start: Option<usize>,
}

/// Fills `script`, which holds only the caller's variables so far.
pub(crate) fn compile(text: &str, script: Script) -> ScriptResult<Script> {
    let mut compiler =
        Compiler { script, open_ifs: Vec::new(), reads: Vec::new(), group_start: None };
    let mut cursor = Cursor::new(text);
    loop {
        sql::skip_filler(&mut cursor)?;
        let line = cursor.line();
        match cursor.peek() {
            None => return compiler.finish(),
            Some('\\') => compiler.meta_command(&mut cursor),
            Some(_) => compiler.statement(&mut cursor),
        }
        .map_err(|error| error.at(line))?;
    }
}

impl Compiler {
    fn emit(&mut self, line: usize, action: Action) -> usize {
        self.script.commands.push(Command { line, action });
        self.script.commands.len() - 1
    }

    fn statement(&mut self, cursor: &mut Cursor) -> ScriptResult<()> {
        let mut statement = sql::scan(cursor, &mut self.script.variables)?;
        let index = self.script.statements.len();
        if !self.script.statements.last().is_some_and(|previous| previous.joins_next) {
            self.group_start = Some(index);
        }
        // A `\;` with no statement after it joins nothing.
        statement.joins_next &= !cursor.rest().trim_start().starts_with(';');
        sql::skip_filler(cursor)?;
        statement.joins_next &= !matches!(cursor.peek(), None | Some('\\'));
        self.emit(statement.line(), Action::Sql(index));
        self.script.statements.push(statement);
        Ok(())
    }

    fn meta_command(&mut self, cursor: &mut Cursor) -> ScriptResult<()> {
        let line = cursor.line();
        cursor.take_char();
        let group_start = self.group_start.take();
        match meta::parse(cursor, &mut self.script.variables, &mut self.reads)? {
            Meta::Set(slot, value) => _ = self.emit(line, Action::Set(slot, value)),
            Meta::Sleep { amount, unit_micros } => {
                _ = self.emit(line, Action::Sleep { amount, unit_micros })
            }
            Meta::Capture { capture, prefix } => self.capture(group_start, capture, prefix)?,
            Meta::If(condition) => self.open_if(line, condition)?,
            Meta::Elif(condition) => self.next_branch(line, "\\elif", Some(condition))?,
            Meta::Else => self.next_branch(line, "\\else", None)?,
            Meta::Endif => {
                let open = self.innermost_if("\\endif")?;
                open.to_end
                    .into_iter()
                    .chain(open.to_next_branch)
                    .for_each(|skip| self.land_here(skip));
            }
        }
        Ok(())
    }

    fn capture(
        &mut self,
        group_start: Option<usize>,
        capture: Capture,
        prefix: &str,
    ) -> ScriptResult<()> {
        let group_start = group_start.ok_or_else(|| {
            ScriptError::syntax(
                "\\gset or \\aset follows no SQL statement",
                "Put it in place of a query's semicolon.",
            )
        })?;
        let statements = &mut self.script.statements;
        let first = if capture == Capture::Gset { statements.len() - 1 } else { group_start };
        for statement in &mut statements[first..] {
            statement.capture = capture;
            statement.prefix = prefix.to_owned();
        }
        Ok(())
    }

    fn open_if(&mut self, line: usize, condition: Expr) -> ScriptResult<()> {
        if self.open_ifs.len() == IF_DEPTH {
            let message = format!("\\if is nested more than {IF_DEPTH} levels deep");
            return Err(ScriptError::new(
                ErrorKind::Limit,
                message,
                "Use \\elif, or join conditions with AND.",
            ));
        }
        let skip = self.emit(line, Action::Skip { unless: Some(condition), to: 0 });
        self.open_ifs.push(OpenIf { line, to_next_branch: Some(skip), to_end: Vec::new() });
        Ok(())
    }

    fn next_branch(
        &mut self,
        line: usize,
        name: &str,
        condition: Option<Expr>,
    ) -> ScriptResult<()> {
        let mut open = self.innermost_if(name)?;
        let failed = open.to_next_branch.ok_or_else(|| {
            ScriptError::syntax(
                format!("{name} follows \\else"),
                "\\else is the last branch; close it with \\endif.",
            )
        })?;
        open.to_end.push(self.emit(line, Action::Skip { unless: None, to: 0 }));
        self.land_here(failed);
        open.to_next_branch =
            condition.map(|holds| self.emit(line, Action::Skip { unless: Some(holds), to: 0 }));
        self.open_ifs.push(open);
        Ok(())
    }

    fn innermost_if(&mut self, name: &str) -> ScriptResult<OpenIf> {
        self.open_ifs.pop().ok_or_else(|| {
            ScriptError::syntax(format!("{name} has no \\if"), "Add the \\if, or remove it.")
        })
    }

    fn land_here(&mut self, skip: usize) {
        let here = self.script.commands.len();
        if let Action::Skip { to, .. } = &mut self.script.commands[skip].action {
            *to = here;
        }
    }

    fn finish(mut self) -> ScriptResult<Script> {
        if let Some(open) = self.open_ifs.last() {
            return Err(
                ScriptError::syntax("\\if has no \\endif", "Close it with \\endif.").at(open.line)
            );
        } else if self.script.commands.is_empty() {
            return Err(ScriptError::syntax(
                "script is empty",
                "Pass the text of a pgbench script.",
            ));
        }
        resolve::resolve(&mut self.script, &self.reads)?;
        Ok(self.script)
    }
}
