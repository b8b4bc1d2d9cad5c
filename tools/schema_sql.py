"""Writes the install script."""

from schema_model import Feature, Field, Function, View

# Words that need quotes as the name of a column or an argument.
KEYWORDS = """
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit
    boolean both case cast char character check coalesce collate collation column concurrently
    constraint create cross dec decimal default deferrable desc distinct do else end except
    exists extract false fetch float for foreign freeze from full grant greatest group grouping
    having ilike in initially inner inout int integer intersect interval into is isnull join
    json lateral leading least left like limit localtime localtimestamp merge_action national
    natural nchar none normalize not notnull null nullif numeric offset on only or order out
    outer overlaps overlay placing position precision primary real references returning right
    row select session_user setof similar smallint some substring symmetric system_user table
    tablesample then time timestamp to trailing treat trim true union unique user using values
    varchar variadic verbose when where window with
"""

HEADER = """\
-- Generated from src/features/*/schema*.toml by tools/schema.py.

\\echo Use "CREATE EXTENSION pglockext" to load this file. \\quit

COMMENT ON SCHEMA pglockext IS 'Lock diagnostics.';
GRANT USAGE ON SCHEMA pglockext TO PUBLIC;"""


def _identifier(name: str) -> str:
    return f'"{name}"' if name in KEYWORDS.split() else name


def _comment(target: str, text: str) -> str:
    literal = " ".join(text.split()).replace("'", "''")
    return f"COMMENT ON {target} IS\n    '{literal}';"


def _field_list(fields: list[Field]) -> str:
    lines = [
        f"    {_identifier(field.name)} {field.type}"
        + (f" DEFAULT {field.default}" if field.default else "")
        for field in fields
    ]
    return "(\n" + ",\n".join(lines) + "\n)" if lines else "()"


def _function(function: Function) -> str:
    kind = "PROCEDURE" if function.procedure else "FUNCTION"
    name = f"{kind} pglockext.{function.name}"
    signature = f"{name}({', '.join(arg.type for arg in function.args)})"
    symbol = function.symbol or f"pglockext_{function.name}"
    lines = [f"CREATE {name}{_field_list(function.args)}"]
    if function.columns:
        lines.append(f"RETURNS TABLE {_field_list(function.columns)}")
    elif not function.procedure:
        lines.append(f"RETURNS {function.returns}")
    lines.append(f"LANGUAGE c {function.options}".rstrip() + f" AS 'MODULE_PATHNAME', '{symbol}';")
    lines.append(_comment(signature, function.comment))
    if not function.public:
        lines.append(f"REVOKE ALL ON {signature} FROM PUBLIC;")
    return "\n".join(lines)


def _view(view: View) -> str:
    name = f"pglockext.{view.name}"
    reader = Function(
        name=f"read_{view.name}",
        comment=f"The rows of the view {view.name}.",
        columns=view.columns,
        symbol=f"pglockext_{view.name}",
    )
    return "\n".join(
        [
            _function(reader),
            "",
            f"CREATE VIEW {name} AS SELECT * FROM pglockext.{reader.name}();",
            f"GRANT SELECT ON {name} TO PUBLIC;",
            _comment(f"VIEW {name}", view.comment),
            *(_comment(f"COLUMN {name}.{_identifier(c.name)}", c.comment) for c in view.columns),
        ]
    )


def render(features: list[Feature]) -> str:
    blocks = [HEADER]
    for feature in features:
        # Views come first, since a function may return a view's row type.
        blocks += map(_view, feature.views)
        blocks += map(_function, feature.functions)
    return "\n\n".join(blocks) + "\n"
