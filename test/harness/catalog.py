"""The extension's objects as a server lists them, so that a test covers new ones unasked."""

from .session import Row, Session

REPORT_FORMATS = ("text", "json", "html")
PATHS = (
    "via_fastpath",
    "missed_group_full",
    "missed_strong_lock",
    "missed_collision",
    "ineligible",
)


def views(session: Session) -> list[str]:
    return session.column(
        """SELECT relname FROM pg_class
           WHERE relnamespace = 'pglockext'::regnamespace AND relkind = 'v' ORDER BY 1"""
    )


def functions(session: Session) -> list[Row]:
    """Those that users call: without the reader behind each view."""
    found = session.rows(
        """SELECT oid, proname AS name, prokind = 'p' AS is_procedure,
                  coalesce(proargnames, '{}') AS argument_names,
                  ARRAY(SELECT format_type(t, NULL) FROM unnest(proargtypes) t) AS argument_types
           FROM pg_proc WHERE pronamespace = 'pglockext'::regnamespace ORDER BY 2, 1"""
    )
    readers = {f"read_{view}" for view in views(session)}
    return [function for function in found if function.name not in readers]


def read_views(session: Session, names: list[str] | None = None) -> dict[str, list[Row]]:
    """The rows of every view. Raises if a row's counters do not add up."""
    contents = {name: session.rows(f"TABLE pglockext.{name}") for name in names or views(session)}
    for name, rows in contents.items():
        for row in rows:
            if row.get("acquired") is not None:
                assert row.acquired == sum(row[path] for path in PATHS), f"{name}: {row}"
    return contents


def read_everything(session: Session, names: list[str] | None = None) -> dict[str, str]:
    """Every view and every form of the report, each as one text to search."""
    texts = {
        name: "\n".join(str(value) for row in rows for value in row.values())
        for name, rows in read_views(session, names).items()
    }
    for form in REPORT_FORMATS:
        texts[f"report {form}"] = session.value(f"SELECT pglockext.report('{form}')")
    return texts
