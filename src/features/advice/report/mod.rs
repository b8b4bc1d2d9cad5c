//! `report()`. The JSON document is collected here; `crates/report` renders it as text or a page.

mod gather;
mod time;

use serde_json::Value;

use crate::pg::memory;
use crate::sql::error::{Code, Error, Result};
use crate::sql::{Args, sql_value};

sql_value!(pglockext_report, report);
sql_value!(pglockext_report_between, report_between);

fn report(args: &Args) -> Result<String> {
    answer(args, gather::document)
}

fn report_between(args: &Args) -> Result<String> {
    let span = args.span("since", "until")?;
    answer(args, || gather::of_span(&span))
}

fn answer(args: &Args, document: impl Fn() -> Result<Value>) -> Result<String> {
    let format: String = args.required("format")?;
    let rendered = render(&format, document);
    // The document was a copy of every view, and a monitor's connection lasts long.
    memory::give_back();
    rendered
}

fn render(format: &str, document: impl Fn() -> Result<Value>) -> Result<String> {
    match format.to_ascii_lowercase().as_str() {
        "text" => Ok(pglockext_report::text(&document()?)),
        "json" => Ok(document()?.to_string()),
        "html" => pglockext_report::html(&document()?).map_err(|error| {
            let message = format!("could not render the report: {error}");
            Error::new(
                Code::ERRCODE_INTERNAL_ERROR,
                message,
                "The formats text and json have the same data.",
            )
        }),
        _ => Err(Error::invalid_argument(
            "format",
            format_args!("\"{format}\""),
            "Use text, json or html.",
        )),
    }
}
