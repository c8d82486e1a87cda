import threading
from contextlib import ExitStack
from importlib.util import find_spec

import pytest

from tosakit.viewing.server import ViewServer


@pytest.fixture
def serve(cli, monkeypatch):
    """Runs `tosakit view ARGUMENTS...`, and gives its server, which lasts as long as the test."""
    if not find_spec("model_explorer"):
        pytest.skip("the view extra is not installed")
    servers, loop = [], ViewServer.serve_forever

    def in_the_background(server):
        servers.append(server)
        threading.Thread(target=loop, args=(server, 0.01), daemon=True).start()
        stack.callback(server.server_close)
        stack.callback(server.shutdown)

    def start(*arguments):
        outcome = cli("view", *arguments, "--no-browser")
        assert outcome.status == 0 and servers[-1].url in outcome.out, outcome.err
        return servers[-1]

    monkeypatch.setattr(ViewServer, "serve_forever", in_the_background)
    monkeypatch.setattr(ViewServer, "__exit__", lambda *_: None)
    with ExitStack() as stack:
        yield start
