"""The Host, Origin, token and body rules. No test here opens a socket."""

import asyncio

import pytest
from fastapi.testclient import TestClient

import tagjax
from tagjax.server.app import create_app
from tagjax.server.limits import MAX_BODY_BYTES
from tests.stored.make_format1 import DIRECTORY

MODEL = DIRECTORY / "popularity.model"
SUGGEST = "/v1/projects/popularity/suggest"
TOKEN = "correct-token"


def create_client(base_url="http://localhost:5000", address="127.0.0.1", **options):
    return TestClient(create_app(MODEL, **options), base_url=base_url, client=(address, 40_000))


@pytest.fixture(scope="module")
def client():
    return create_client()


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:5000", "[::1]:5000"])
def test_loopback_host_is_accepted(client, host):
    assert client.get("/v1/", headers={"host": host}).status_code == 200


@pytest.mark.parametrize(
    "host",
    ["example.org", "localhost.example.org", "127.0.0.1.example.org", "192.0.2.1", "a@b", ""],
)
@pytest.mark.parametrize("path", ["/", "/v1/", "/health"])
def test_foreign_host_is_refused(client, host, path):
    response = client.get(path, headers={"host": host})
    assert response.status_code == 403 and "--allow-host" in response.json()["detail"]


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://localhost:5000", 200),
        ("http://localhost:3000", 403),
        ("https://example.org", 403),
        ("null", 403),
    ],
)
def test_only_the_own_origin_is_accepted_by_default(client, origin, status):
    response = client.post(SUGGEST, data={"text": "a"}, headers={"origin": origin})
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers


def test_named_origin_gets_cors_and_still_needs_the_token():
    client = create_client(token=TOKEN, allowed_origins=["https://Example.org:443/"])
    origin, bearer = {"origin": "https://example.org"}, {"authorization": f"Bearer {TOKEN}"}
    preflight = origin | {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization, content-type",
    }
    responses = [
        client.options(SUGGEST, headers=preflight),
        client.get("/v1/", headers=origin | bearer),
        client.get("/v1/", headers=origin),
        client.get("/v1/", headers={"origin": "https://example.com"} | bearer),
    ]
    assert [response.status_code for response in responses] == [200, 200, 401, 403]
    allowed = [response.headers.get("access-control-allow-origin") for response in responses]
    assert allowed == ["https://example.org"] * 3 + [None]


def test_token_is_accepted_as_bearer_or_basic_password():
    client = create_client(
        "http://tags.example", "192.0.2.7", token=TOKEN, allowed_hosts=["Tags.example"]
    )
    for path in ("/", "/docs", "/v1/projects"):
        assert client.get(path).headers["www-authenticate"].startswith("Basic")
        assert client.get(path, auth=("anyone", TOKEN)).status_code == 200
        assert client.get(path, headers={"authorization": f"bearer {TOKEN}"}).status_code == 200
    for authorization in (
        b"",
        b"Bearer",
        b"Bearer wrong",
        b"Basic !",
        b"Basic \xe9",
        b"Bearer \xe9",
    ):
        assert client.get("/v1/", headers={b"authorization": authorization}).status_code == 401
    assert client.get("/health").json() == {"status": "ok"}


def test_own_address_is_an_accepted_host():
    client = create_client("http://192.0.2.1", "192.0.2.7", token=TOKEN)
    assert client.get("/health").status_code == 200
    assert client.get("/health", headers={"host": "192.0.2.2"}).status_code == 403


def test_remote_client_is_refused_without_a_token():
    response = create_client(address="192.0.2.7").get("/v1/")
    assert response.status_code == 403 and "TAGJAX_TOKEN" in response.json()["detail"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "example.org"])
def test_other_host_requires_a_token_before_binding(cli, monkeypatch, host):
    monkeypatch.delenv("TAGJAX_TOKEN", raising=False)
    monkeypatch.setattr("tagjax.server.run._bind_socket", None)
    assert "requires a token" in cli("serve", MODEL, "--host", host, status=2).output
    assert "requires a token" in cli("serve", MODEL, "--allow-host", host, status=2).output


def test_command_reads_the_token_from_the_environment_or_a_file(cli, monkeypatch, write):
    tokens = []
    monkeypatch.setattr("tagjax.server.run.serve", lambda *_, token, **__: tokens.append(token))
    monkeypatch.setenv("TAGJAX_TOKEN", "from-environment")
    cli("serve", MODEL)
    cli("serve", MODEL, "--token-file", write("token", "\ufefffrom-file\r\n"))
    assert tokens == ["from-environment", "from-file"]


@pytest.mark.parametrize(
    "options",
    [
        {"token": ""},
        {"allowed_origins": ["*"]},
        {"allowed_origins": ["example.org"]},
        {"allowed_hosts": ["*"]},
    ],
)
def test_malformed_settings_are_refused(options):
    with pytest.raises(tagjax.TagjaxError, match="must be"):
        create_app(MODEL, **options)


@pytest.mark.parametrize("path", [SUGGEST, f"{SUGGEST}-batch"])
@pytest.mark.parametrize("declares_length", [True, False])
def test_endless_body_is_refused_at_the_limit(client, path, declares_length):
    chunk, chunk_count, messages = b"a" * 100_000, 0, []

    async def receive():
        nonlocal chunk_count
        chunk_count += 1
        return {"type": "http.request", "body": chunk, "more_body": True}

    async def send(message):
        messages.append(message)

    headers = [(b"host", b"localhost"), (b"content-type", b"application/json")]
    headers += [(b"content-length", b"1000000000")] * declares_length
    scope = {
        "type": "http",
        "method": "POST",
        "path": path,
        "query_string": b"",
        "headers": headers,
    }
    asyncio.run(client.app(scope, receive, send))
    assert messages[0]["status"] == 413 and b"4,000,000 bytes" in messages[1]["body"]
    assert chunk_count == (0 if declares_length else MAX_BODY_BYTES // len(chunk) + 1)
