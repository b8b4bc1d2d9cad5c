//! `report()`. The JSON document is collected here; `crates/report` renders it as text or a page.

mod gather;

use crate::pg::memory;
use crate::sql::error::{Code, Error, Result};
use crate::sql::{Args, sql_value};

sql_value!(pglockext_report, report);

fn report(args: &Args) -> Result<String> {
    let format: String = args.required("format")?;
    let rendered = render(&format);
    // The document was a copy of every view, and a monitor's connection lasts long.
    memory::give_back();
    rendered
}

fn render(format: &str) -> Result<String> {
    match format.to_ascii_lowercase().as_str() {
        "text" => Ok(pglockext_report::text(&gather::document()?)),
        "json" => Ok(gather::document()?.to_string()),
        "html" => pglockext_report::html(&gather::document()?).map_err(|error| {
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
