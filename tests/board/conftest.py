import pytest

from reliability import wires


@pytest.fixture
def clock():
    """For the simulator, whose timeouts then take no time, and whose deadlines can be checked exactly."""
    with wires.virtual_time() as clock:
        yield clock
