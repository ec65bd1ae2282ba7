import pytest

from tests.support.people import signed_in_as


@pytest.fixture
def operator(db):
    return signed_in_as("operator")
