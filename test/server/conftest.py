"""scene: a Scene in the test's database, for pile-ups."""

import pytest

pytest.register_assert_rewrite("scene")

from scene import Scene  # noqa: E402


@pytest.fixture
def scene(db):
    return Scene(db)
