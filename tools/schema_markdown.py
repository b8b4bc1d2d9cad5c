"""Writes the reference."""

from itertools import groupby

from schema_model import Feature, Field, Function, Setting, View

HEADER = """\
<!-- Generated from src/features/*/schema*.toml by tools/schema.py. -->
# Reference

Everything is in the schema `pglockext`, and `\\d+` in psql shows the same descriptions.
Durations are milliseconds. What is unknown is NULL. Views come sorted, worst first;
`wait_history`, `deadlocks` and `load_runs` newest first.
Each view `v` reads one function, `read_v()`, which has the same columns."""

COLUMNS = ("Column", "Type", "Meaning")
ARGUMENTS = ("Argument", "Type", "Default", "Meaning")
Heading = tuple[str, ...]


def _prose(text: str) -> str:
    return " ".join(text.split())


def _code(text: str) -> str:
    return f"`{text}`" if text else ""


def _table(heading: Heading, rows: list[list[str]]) -> str:
    cells = [list(heading), ["---"] * len(heading), *rows]
    escaped = ([_prose(cell).replace("|", "\\|") for cell in row] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in escaped)


def _row(field: Field, heading: Heading) -> list[str]:
    default = [_code(field.default) or "required"] if heading == ARGUMENTS else []
    return [_code(field.name), field.type, *default, field.comment]


def _group_title(group: str, heading: Heading) -> str:
    return f"{group.replace('_', ' ').capitalize()} {heading[0].lower()}s"


def _fields(fields: list[Field], heading: Heading) -> str:
    """A table in which each reusable group is one row that links to its description."""
    rows = []
    for group, members in groupby(fields, lambda field: field.group):
        if group:
            title = _group_title(group, heading)
            link = f"[{title}](#{title.lower().replace(' ', '-')})"
            names = ", ".join(_code(field.name) for field in members)
            rows.append([names, *[""] * (len(heading) - 2), link])
        else:
            rows += [_row(field, heading) for field in members]
    return _table(heading, rows)


def _view(view: View) -> list[str]:
    return [f"### `{view.name}`", _prose(view.comment), _fields(view.columns, COLUMNS)]


def _function(function: Function) -> list[str]:
    facts = [_prose(function.comment)]
    if function.procedure:
        facts.append("A procedure: run it with `CALL`.")
    elif not function.columns and function.returns != "void":
        facts.append(f"Returns `{function.returns}`.")
    if not function.public:
        facts.append("Needs a superuser or `GRANT EXECUTE`.")
    blocks = [f"### `{function.name}()`", " ".join(facts)]
    if function.args:
        blocks.append(_fields(function.args, ARGUMENTS))
    if function.columns:
        blocks.append(_fields(function.columns, COLUMNS))
    return blocks


def _settings(settings: list[Setting]) -> list[str]:
    rows = [
        [f"`pglockext.{s.name}`", _code(str(s.default)), s.context, s.comment] for s in settings
    ]
    return ["## Settings", _table(("Setting", "Default", "Context", "Meaning"), rows)]


def _groups(features: list[Feature]) -> list[str]:
    lists = [(view.columns, COLUMNS) for feature in features for view in feature.views]
    functions = [function for feature in features for function in feature.functions]
    tables: dict[str, str] = {}
    for fields, heading in [
        *lists,
        *((function.columns, COLUMNS) for function in functions),
        *((function.args, ARGUMENTS) for function in functions),
    ]:
        for group, members in groupby(fields, lambda field: field.group):
            if group:
                rows = [_row(field, heading) for field in members]
                tables[_group_title(group, heading)] = _table(heading, rows)
    return ["## Shared columns and arguments"] + [
        f"### {title}\n\n{table}" for title, table in sorted(tables.items())
    ]


def render(features: list[Feature]) -> str:
    sections: dict[str, list[Feature]] = {}
    for feature in features:
        if feature.views or feature.functions:
            sections.setdefault(feature.section, []).append(feature)
    blocks = [HEADER]
    for section, members in sections.items():
        blocks.append(f"## {section}")
        blocks += (block for f in members for view in f.views for block in _view(view))
        blocks += (block for f in members for each in f.functions for block in _function(each))
    blocks += _settings([setting for feature in features for setting in feature.settings])
    blocks += _groups(features)
    return "\n\n".join(blocks) + "\n"
