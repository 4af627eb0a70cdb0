import pytest

from dagfuse.config.sections import LearningConfig
from dagfuse.learning.embedding.encoder import ModelUnavailableError, load_encoder


@pytest.fixture(scope="session")
def encoder():
    """The real embedding model, downloaded once."""
    try:
        return load_encoder(LearningConfig().model)
    except ModelUnavailableError as error:
        pytest.skip(str(error))
