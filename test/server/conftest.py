"""Fixtures.

scene   a Scene in the test's database, for pile-ups
pooler  that database behind PgBouncer in transaction mode
"""

import pytest

pytest.register_assert_rewrite("scene", "on_disk")

from pooler import pooling  # noqa: E402
from scene import Scene  # noqa: E402


@pytest.fixture
def scene(db):
    return Scene(db)


@pytest.fixture
def pooler(db, program):
    with pooling(db, program("pgbouncer")) as pooler:
        yield pooler
