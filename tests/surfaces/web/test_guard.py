"""Who may call the server, and what it says to a request that it cannot serve."""

import http.client
import json
import socket

import httpx2
import pytest

from midturn.surfaces.web.routes import COMMANDS
from support.model_server import KEY, call
from support.processes import PATIENCE, run_midturn
from support.served import TOKEN, refusal


def test_every_api_route_needs_the_token(server, session):
    routes = ["GET /sessions", "POST /sessions", "POST /markdown", "GET /nothing"]
    under_session = ["GET ", "GET /events", "POST /close", *COMMANDS]
    routes += [route.replace(" ", f" {session.path}").split("{")[0] for route in under_session]
    for wrong in ["", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é".encode()]:
        for method, path in map(str.split, routes):
            response = server.http.request(method, path, headers={"authorization": wrong}, params={"token": TOKEN})
            assert refusal(response)[:2] == (401, "unauthorized"), (method, path, wrong)
    assert [entry["id"] for entry in server.call("GET", "/sessions")] == [session.id]


def test_the_page_needs_no_token_and_forbids_other_sources(server):
    with httpx2.Client(base_url=server.url, trust_env=False) as client:
        for path, kind in {"/": "text/html", "/api.js": "text/javascript", "/base.css": "text/css"}.items():
            response = client.get(path)
            assert (response.status_code, response.headers["content-type"].split(";")[0]) == (200, kind)
            assert "default-src 'none'" in response.headers["content-security-policy"]
        assert refusal(client.get("/%2e%2e/routes.py"))[:2] == (404, "not_found")


def test_host_and_origin_must_be_the_servers_own(server):
    def status(**headers):
        return server.http.get("/sessions", headers=headers).status_code

    for host in [f"localhost:{server.port}", "127.0.0.1:9000", "[::1]:9000", "LOCALHOST"]:
        assert status(host=host) == status(host=host, origin=f"http://{host}") == 200
    for host in ["example.test", "localhost.example.test", "127.0.0.1.example.test", "192.0.2.1", "a@localhost"]:
        assert status(host=host) == 403
    for origin in ["http://example.test", "null", f"http://127.0.0.1:{server.port + 1}", f"{server.url}.example.test"]:
        assert status(origin=origin) == 403
    assert "Host" in refusal(server.http.get(server.url, headers={"host": "example.test"}))[2]


def test_a_token_is_made_and_printed_only_if_none_is_given(serve):
    made, given = serve(env={"MIDTURN_TOKEN": ""}), serve()
    assert made.token != TOKEN
    assert len(made.token) >= 32
    assert made.call("GET", "/sessions") == given.call("GET", "/sessions") == []
    assert TOKEN not in given.stdout


def test_commands_see_neither_the_token_nor_the_key(model, session):
    """A2: nor does either reach the events."""
    model.script += [call("bash", command="env")]
    with session.events() as events:
        session.send("go")
        assert "MIDTURN_HOME" in events.until("call_ended")["result"]["text"]
    assert not [secret for secret in (TOKEN, KEY) if secret in json.dumps(events.seen)]


def test_errors_are_json_that_names_the_cause(server, session):
    messages = f"{session.path}/messages"
    cases = [
        ("POST", messages, b"{", 400, "JSON object"),
        ("POST", messages, b"[]", 400, "JSON object"),
        ("POST", messages, b'{"text": "\xff"}', 400, "UTF-8"),
        ("POST", messages, b'{"text": "\\ud800"}', 400, "JSON object"),
        ("POST", messages, b'{"text": ' + b"[" * 100_000, 400, "JSON object"),
        ("POST", messages, b"", 400, "text"),
        ("POST", messages, b'{"text": 1}', 400, "text"),
        ("POST", messages, b'{"text": " "}', 400, "empty"),
        ("POST", messages, b'{"text": "a", "when": "soon"}', 400, "when"),
        ("POST", messages, b'{"text": "a", "colour": 1}', 400, "colour"),
        ("POST", messages, b'{"text": "a", "job_id": 7}', 404, "job 7"),
        ("POST", "/sessions", b'{"text": "a"}', 400, "no fields"),
        ("GET", "/sessions?limit=many", b"", 400, "limit"),
        ("GET", "/sessions/nobody", b"", 404, "nobody"),
        ("GET", "/sessions/nobody/events", b"", 404, "nobody"),
        ("POST", "/sessions/nobody/stop", b"", 404, "nobody"),
        ("POST", "/sessions/nobody/close", b"", 404, "nobody"),
        ("GET", "/sessions/%00/events", b"", 404, "session"),
        ("DELETE", f"{messages}/m9", b"", 404, "m9"),
        ("POST", f"{session.path}/approvals/a9", b'{"answer": "yes"}', 404, "a9"),
        ("POST", f"{session.path}/model", b'{"model": "deepseek:none"}', 400, "DEEPSEEK_API_KEY"),
        ("POST", f"{session.path}/undo", b"", 409, "nothing to undo"),
        ("GET", f"{session.path}/stop", b"", 405, "POST"),
        ("GET", "/nothing", b"", 404, "no route"),
    ]
    for method, path, body, status, words in cases:
        response = server.http.request(method, path, content=body)
        assert response.is_error, path
        got, _, message = refusal(response)
        assert (got, words in message) == (status, True), (path, body[:40], message)
    for bad in ["x", "-1", "9" * 30]:
        assert "Last-Event-ID" in refusal(server.http.get(f"{session.path}/events", headers={"last-event-id": bad}))[2]
    assert session.view()["pending"] == []


def test_a_body_saved_with_a_bom_is_the_same_body(server, session):
    response = server.http.post(f"{session.path}/messages", content='\ufeff{"text": "你好"}\r\n'.encode())
    assert response.json()["text"] == "你好"


def test_a_body_or_text_past_its_limit_is_refused(server, session):
    path = f"{session.path}/messages"
    announced = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
    announced.request("POST", f"/api{path}", None, {"authorization": f"Bearer {TOKEN}", "content-length": 2**40})
    assert announced.getresponse().status == 413  # before a byte of the body
    announced.close()
    assert "32 MB" in refusal(server.http.post(path, content=(b" " * 2**20 for _ in range(33))))[2]
    assert refusal(server.http.post(path, json={"text": "x" * 2_000_001}))[:2] == (413, "too_large")
    assert refusal(server.http.post("/markdown", json={"sources": [{"text": "x" * 200_001}]}))[0] == 413


@pytest.mark.parametrize(
    ("port", "token", "words"), [(None, "t", "in use"), (70000, "t", "no port"), (0, "two words", "MIDTURN_TOKEN")]
)
def test_a_server_that_cannot_start_says_why(model, folder, port, token, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1] if port is None else port
        done = run_midturn("serve", "--port", str(port), env=model.env() | {"MIDTURN_TOKEN": token}, cwd=folder)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)
