import pytest
from pipeline.studies import views

import loadstone as ls


@pytest.fixture(scope="session")
def study():
    return views()


@pytest.fixture(scope="session")
def joint(study):
    return ls.analyze(study[0], n_splits=2)
