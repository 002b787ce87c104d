"""`tagjax serve` as a process on loopback."""

import re
import signal
import socket
import subprocess
import sys

import pytest
from annif_client import AnnifClient

import tagjax
from tests.stored.make_format1 import DIRECTORY

MODEL = DIRECTORY / "popularity.model"


def test_annif_client_works_and_sigterm_stops_cleanly(monkeypatch):
    monkeypatch.setenv("TAGJAX_TOKEN", "token")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    command = [sys.executable, "-m", "tagjax", "serve", MODEL, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = re.match(r"Listening on http://127.0.0.1:(\d+)/", process.stderr.readline())[1]
            client = AnnifClient(api_base=f"http://user:token@127.0.0.1:{port}/v1/")
            assert client.api_info["version"] == tagjax.__version__
            assert client.projects == [client.get_project("popularity")]
            results = client.suggest("popularity", "text", limit=3, threshold=0.01)
            assert [entry["label"] for entry in results] == tagjax.load(MODEL).suggest(k=3).tags
            batch = client.suggest_batch("popularity", [{"text": "a", "document_id": "1"}], 3)
            assert batch == [{"results": results, "document_id": "1"}]
            with pytest.raises(ValueError, match="'missing' not found"):
                client.suggest("missing", "text")
            with pytest.raises(OSError, match="403"):
                client.learn("popularity", [])
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.stderr.read(), process.wait(60)) == ("", 0)


def test_occupied_port_is_reported_before_loading(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("serve", "missing.tagjax", "--port", listener.getsockname()[1], status=2)
    assert "Give another --port" in result.output
