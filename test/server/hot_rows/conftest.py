import pytest
from queue_line import Line


@pytest.fixture(params=["key_lock", "chain"])
def method(request):
    return request.param


@pytest.fixture
def line(session, connect, method):
    return Line(session, connect, method)


@pytest.fixture
def chain(session, connect):
    """For what does not depend on the method."""
    return Line(session, connect, "chain")
