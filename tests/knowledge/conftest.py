from functools import partial

import pytest

import pktjax
from tests.knowledge.helpers import ENCODER, GOOD, Scripted


@pytest.fixture(scope="session")
def encoder():
    """A copy of the small encoder as a folder, which opens without asking the hub each time."""
    from huggingface_hub import snapshot_download

    wanted = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.txt"]
    return snapshot_download(ENCODER, allow_patterns=wanted)


@pytest.fixture
def make(tmp_path, encoder):
    return partial(
        pktjax.knowledge_vectors, encoder=encoder, device="cpu", cache=tmp_path / "cache"
    )


@pytest.fixture
def serve():
    servers = []

    def serve(script=lambda question: GOOD, tls=None):
        servers.append(Scripted(script, tls))
        return servers[-1]

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
