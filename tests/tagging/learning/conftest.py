import pytest

import tagjax


@pytest.fixture(scope="package")
def tagger(topics):
    return tagjax.train(topics)
