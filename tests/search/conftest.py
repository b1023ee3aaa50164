import pytest
from search_collections import make_topic_documents

from jaxnets import search


@pytest.fixture(scope="session")
def topic_documents():
    return make_topic_documents()


@pytest.fixture(scope="session")
def topic_index(topic_documents):
    return search.index(topic_documents, dim=32, epochs=60)
