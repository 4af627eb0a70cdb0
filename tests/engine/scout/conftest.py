import pytest

from tests.support.gateway import Person, ok


@pytest.fixture
async def careful(gateways):
    """A gateway that asks about every write."""
    return await gateways.open(allow=())


async def approved(fuse, code, **options):
    """Runs a program to its end with a yes to everything, and gives the questions."""
    person = Person(True)
    await ok(fuse, code, approve=person, **options)
    return person.questions


def column(question, name):
    return [call.args[name] for call in question.calls if name in call.args]
