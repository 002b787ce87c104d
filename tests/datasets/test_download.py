"""Downloads, against a server on loopback."""

import hashlib
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tagjax import TagjaxError
from tagjax.cli.terminal import DownloadBar
from tagjax.datasets import download
from tagjax.datasets.download import Source, locate_files

CONTENT = b"1 2 3"


class FaultInjectingHandler(SimpleHTTPRequestHandler):
    """Answers each request with the next of `server.faults`, and normally once they are used."""

    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault is None:
            return super().do_GET()
        if fault == "unavailable":
            return self.send_error(503)
        if fault != "no response":
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(CONTENT[::-1] if fault == "corrupt" else CONTENT[:2])
        if fault in ("no response", "stalled"):
            self.server.finished.wait()


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "a.dat").write_bytes(CONTENT)
    monkeypatch.setenv("TAGJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    handler = partial(FaultInjectingHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.faults, server.finished = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.fixture
def source(server):
    url = f"http://127.0.0.1:{server.server_port}/a.dat"
    return Source("a.dat", hashlib.sha256(CONTENT).hexdigest(), url)


def test_download_is_cached(source, tmp_path):
    assert (locate_files("toy", [source], DownloadBar()) / "a.dat").read_bytes() == CONTENT
    (tmp_path / "a.dat").unlink()
    assert (locate_files("toy", [source]) / "a.dat").read_bytes() == CONTENT


def test_archive_member_is_extracted(source, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("set/a.dat", CONTENT)
    source = source._replace(url=source.url.replace("a.dat", "all.zip!set/a.dat"))
    assert (locate_files("toy", [source]) / "a.dat").read_bytes() == CONTENT


def test_concurrent_downloads_leave_one_complete_file(source):
    with ThreadPoolExecutor(4) as pool:
        (directory,) = set(pool.map(lambda _: locate_files("toy", [source]), range(4)))
    assert [file.read_bytes() for file in directory.iterdir()] == [CONTENT]


@pytest.mark.parametrize("fault", ["unavailable", "truncated", "corrupt"])
def test_failed_attempts_are_retried(server, source, fault):
    server.faults += [fault] * download.RETRY_COUNT
    assert (locate_files("toy", [source], DownloadBar()) / "a.dat").read_bytes() == CONTENT
    assert not server.faults


@pytest.mark.parametrize("fault", ["no response", "stalled"])
def test_unresponsive_server_times_out(server, source, monkeypatch, fault):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.1)
    server.faults += [fault] * (download.RETRY_COUNT + 1)
    with pytest.raises(TagjaxError, match=r"timed out after 0\.1 s"):
        locate_files("toy", [source])


@pytest.mark.parametrize(("field", "cause"), [("sha256", "checksum"), ("url", "HTTPError")])
def test_download_error_names_url_and_directory(source, tmp_path, field, cause):
    source = source._replace(**{field: getattr(source, field)[:-1] + "0"})
    with pytest.raises(TagjaxError, match=cause) as error:
        locate_files("toy", [source])
    assert source.url in str(error.value) and str(tmp_path / "cache/data/toy") in str(error.value)
    assert not list((tmp_path / "cache/data/toy").iterdir())
