"""Writes the upgrade script, as the difference between two install scripts.

A view is replaced in place, so it keeps its grants and the users' views on it. A function whose
arguments or columns grow cannot be: the old one is renamed, a new one is created, and
schema_hand_over.sql moves the grants across and removes the old one.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from schema_model import SchemaError

HEADER = """\
-- Generated from pglockext--{old}.sql and src/features/*/schema*.toml by tools/schema.py.

\\echo Use "ALTER EXTENSION pglockext UPDATE" to load this file. \\quit"""
HAND_OVER = Path(__file__).with_name("schema_hand_over.sql")

STATEMENT = re.compile(r"^[A-Z](?:[^';]|'[^']*')*;", re.MULTILINE)
ROUTINE = re.compile(
    r"CREATE (?P<kind>FUNCTION|PROCEDURE) pglockext\.(?P<name>\w+)\((?P<args>|.*?\n)\)\n"
    r"(?:RETURNS TABLE \((?P<columns>.*?\n)\)\n|RETURNS (?P<returns>[^\n]*)\n)?"
    r"LANGUAGE c .*'(?P<symbol>\w+)';",
    re.DOTALL,
)


@dataclass
class Definition:
    """A CREATE statement and those that follow it. The schema itself has no CREATE."""

    create: str = ""
    comments: list[str] = field(default_factory=list)
    privileges: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Routine:
    kind: str
    name: str
    symbol: str
    args: list[str]
    columns: list[str]
    returns: str | None

    @classmethod
    def parse(cls, create: str) -> "Routine | None":
        if not (found := ROUTINE.fullmatch(create)):
            return None
        args, columns = (
            [line.strip(" ,") for line in (found[part] or "").strip().splitlines()]
            for part in ("args", "columns")
        )
        return cls(found["kind"], found["name"], found["symbol"], args, columns, found["returns"])

    @property
    def parameters(self) -> list[str]:
        """Each argument's name and type."""
        return [arg.partition(" DEFAULT ")[0] for arg in self.args]

    def signature(self, suffix: str = "") -> str:
        types = ", ".join(each.partition(" ")[2] for each in self.parameters)
        return f"pglockext.{self.name}{suffix}({types})"

    def grows_from(self, old: "Routine") -> bool:
        """Whether it has more arguments or columns. A change that breaks callers is refused."""
        if (self.kind, self.returns) != (old.kind, old.returns):
            raise SchemaError(f"{self.name}: its kind and result type must stay as released")
        for what, before, after in (
            ("arguments", old.parameters, self.parameters),
            ("columns", old.columns, self.columns),
        ):
            if after[: len(before)] != before:
                raise SchemaError(f"{self.name}: its {what} must begin with {', '.join(before)}")
        for arg in self.args:
            if " DEFAULT " not in arg and arg not in old.args:
                raise SchemaError(f"{self.name}: the argument {arg} needs a default")
        return (self.parameters, self.columns) != (old.parameters, old.columns)


def _definitions(script: str) -> dict[str, Definition]:
    """By name, in the script's order. Overloaded functions differ in their C symbols."""
    definitions = {"the schema": (current := Definition())}
    for statement in STATEMENT.findall(script):
        if statement.startswith("CREATE"):
            routine = Routine.parse(statement)
            name = f"{routine.name} ({routine.symbol})" if routine else statement.split()[2]
            definitions[name] = current = Definition(statement)
        elif statement.startswith("COMMENT"):
            current.comments.append(statement)
        else:
            current.privileges.append(statement)
    return definitions


def render(old_version: str, old_script: str, new_script: str) -> str:
    released, wanted = _definitions(old_script), _definitions(new_script)
    if missing := released.keys() - wanted.keys():
        raise SchemaError(f"{', '.join(sorted(missing))}: a released object must stay")
    suffix = "_" + old_version.replace(".", "_")
    blocks, successions, grown = [HEADER.format(old=old_version)], [], set()
    for name, new in wanted.items():
        if not (old := released.get(name)):
            blocks.append("\n".join([new.create, *new.comments, *new.privileges]))
            continue
        # A GRANT or REVOKE here would overrule the user's.
        if len(new.privileges) != len(old.privileges):
            raise SchemaError(f"{name}: `public` must stay as released")
        before, after = Routine.parse(old.create), Routine.parse(new.create)
        if before and after and after.grows_from(before):
            rename = f"ALTER {before.kind} {before.signature()} RENAME TO {before.name}{suffix};"
            statements = [rename, new.create, *new.comments, *new.privileges]
            successions.append(f"('{before.signature(suffix)}', '{after.signature()}')")
            grown.add(after.signature())
        else:
            statements = [comment for comment in new.comments if comment not in old.comments]
            if new.create != old.create or any(reader in new.create for reader in grown):
                statements.insert(0, new.create.replace("CREATE", "CREATE OR REPLACE", 1))
        blocks.append("\n".join(statements))
    if successions:
        hand_over = HAND_OVER.read_text(encoding="utf-8").rstrip()
        blocks.append(hand_over.replace("@successions@", ",\n        ".join(successions)))
    return "\n\n".join(filter(None, blocks)) + "\n"
