"""The server's calls, limits and tenants, over real HTTP on loopback."""

import json
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import jsonschema
import openapi_spec_validator
import pytest
from prometheus_client.parser import text_string_to_metric_families

import jitmem
from jitmem.serve import gate, monitoring
from jitmem.serve.tokens import Tokens
from tests.support.serving import ACME, ADMIN, BOTH, GLOBEX, REFUND, TOKENS, bearer, serving

JSON = {"Content-Type": "application/json"}
ASK = {"task": "refund an order"}


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    with jitmem.Memory(tmp_path_factory.mktemp("served") / "bank.db") as opened:
        yield opened


@pytest.fixture(scope="module")
def local(memory):
    with serving(memory) as client:
        yield client


@pytest.fixture(scope="module")
def guarded(memory):
    with serving(memory, Tokens(TOKENS, "tokens", "default")) as client:
        yield client


@pytest.fixture
def call(local, request):
    """Posts in a namespace that is this test's own."""

    def post(path, body, **more):
        return local.post(path, json=body | {"namespace": request.node.name} | more)

    return post


def failure(response):
    return response.status_code, response.json()["error"]


def test_a_record_is_in_the_file_when_it_is_acknowledged():
    with jitmem.Memory("bank.db") as served, serving(served) as client, jitmem.Memory("bank.db") as reader:
        stored = client.post("/record", json=REFUND | {"score": 0.5, "metadata": {"user": "ada"}}).json()
        record = reader.get(stored["id"])
    assert (record.task, record.score, record.metadata) == ("refund the order", 0.5, {"user": "ada"})


def test_recall_is_narrowed_by_where_k_and_min_score(call):
    for user in ("ada", "bob"):
        call("/record", REFUND, id=user, steps=[[f"refund({user})", "done"]], metadata={"user": user})
    assert set(call("/recall", ASK).json()["sources"]) == {"ada", "bob"}
    assert call("/recall", ASK, where={"user": "bob"}).json()["sources"] == ["bob"]
    assert len(call("/recall", ASK, k=1).json()["sources"]) == 1
    assert call("/recall", ASK, min_score=1).json()["status"] == "empty"


def test_a_waiting_record_is_recalled_once_feedback_calls_it_a_success(call):
    assert call("/record", REFUND, id="late", success=None).json()["success"] is None
    assert call("/recall", ASK).json()["sources"] == []
    judged = call("/feedback", {"id": "late", "success": True, "score": 1, "reason": "thanked"}).json()
    assert (judged["success"], judged["score"], judged["reason"]) == (True, 1, "thanked")
    assert call("/recall", ASK).json()["sources"] == ["late"]


def test_retries_that_race_store_one_record(call, memory, request):
    with ThreadPoolExecutor(8) as threads:
        answers = [threads.submit(call, "/record", REFUND, id="ticket") for _ in range(8)]
    assert [answer.result().status_code for answer in answers] == [200] * 8
    assert len(list(memory.records(namespace=request.node.name))) == 1


def test_an_id_that_holds_another_trajectory_is_a_conflict(call):
    call("/record", REFUND, id="ticket")
    assert failure(call("/record", REFUND, id="ticket", task="another")) == (409, "conflict")


def test_feedback_on_no_record_is_not_found(call):
    assert failure(call("/feedback", {"id": "absent", "success": True})) == (404, "not_found")


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/recall", ASK | {"filter": {"user": "ada"}}, "filter is not a known argument"),
        ("/record", REFUND | {"sucess": False}, "sucess is not a known argument"),
        ("/feedback", {"id": "a", "success": True, "why": ""}, "why is not a known argument"),
        ("/recall?k=1", ASK, "body"),
        ("/recall?namespace=acme", ASK, "body"),
        ("/mcp?namespace=a&namespace=b", {}, "body"),
        ("/mcp?namespace=", {}, "namespace"),
        ("/recall", {}, "task"),
        ("/recall", {"task": " "}, "task"),
        ("/recall", [], "JSON object"),
        ("/recall", ASK | {"k": 51}, "50"),
        ("/recall", ASK | {"k": True}, "k"),
        ("/recall", ASK | {"namespace": ""}, "namespace"),
        ("/recall", ASK | {"where": nested(70)}, "64"),
        ("/record", REFUND | {"metadata": nested(70)}, "64"),
        ("/record", REFUND | {"success": "no"}, "success"),
        ("/record", REFUND | {"score": 2}, "score"),
        ("/record", REFUND | {"steps": []}, "no action"),
        ("/record", REFUND | {"expire_after": 1e300}, "expire_after"),
        ("/feedback", {"id": "a"}, "success"),
    ],
)
def test_bad_arguments_are_refused_by_name(local, path, body, named):
    response = local.post(path, json=body)
    assert failure(response) == (422, "invalid")
    assert named in response.json()["message"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"\xff\xfe\xfd", b"[" * 100_000, b'{"task": "a", "min_score": NaN}', b'{"\\ud800": 1}'],
    ids=["empty", "cut", "binary", "deep", "nan", "surrogate"],
)
def test_a_malformed_body_is_refused(local, body):
    assert failure(local.post("/recall", content=body, headers=JSON)) == (422, "invalid")
    assert local.post("/mcp", content=body, headers=JSON).status_code == 400


def test_wrong_paths_and_methods_get_the_same_kind_of_answer(local):
    assert failure(local.post("/delete", json={})) == (404, "not_found")
    assert failure(local.get("/recall")) == (405, "wrong_method")
    assert local.get("/mcp").headers["Allow"] == "POST"


@pytest.mark.parametrize("path", ["/record", "/mcp"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_refused(local, path, chunked):
    body = json.dumps(REFUND).encode().ljust(gate.MAX_BODY_BYTES + 1)
    response = local.post(path, content=iter([body]) if chunked else body, headers=JSON)
    assert failure(response) == (413, "too_large")


def test_a_chunked_body_at_the_limit_is_read(local):
    body = json.dumps(ASK).encode().ljust(gate.MAX_BODY_BYTES)
    assert local.post("/recall", content=iter([body[:9], body[9:]]), headers=JSON).status_code == 200


def test_a_body_that_stalls_is_given_up(local, monkeypatch):
    monkeypatch.setattr(gate, "_SECONDS_FOR_A_BODY", 0.05)
    head = "POST /record HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9"
    with socket.create_connection((local.base_url.host, local.base_url.port), timeout=30) as connection:
        connection.sendall(f"{head}\r\n\r\n{{".encode())
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize("path", ["/recall", "/mcp"])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "page.example:8765"}, 403),
        ({"Host": "localhost.page.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "text/plain; application/json"}, 415),
    ],
)
def test_what_a_web_page_can_send_is_refused(local, path, headers, status):
    assert local.post(path, json=ASK, headers=headers).status_code == status


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8765", "[::1]:8765"])
def test_loopback_is_answered_under_each_of_its_names(local, host):
    assert local.post("/recall", json=ASK, headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("path", ["/recall", "/record", "/feedback", "/mcp", "/metrics"])
@pytest.mark.parametrize("headers", [{}, bearer(ACME[:-1]), {"Authorization": f"Basic {ACME}"}])
def test_a_request_with_no_valid_token_is_refused(guarded, path, headers):
    response = guarded.request("GET" if path == "/metrics" else "POST", path, json=ASK, headers=headers)
    assert failure(response) == (401, "unauthorized")
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_a_token_opens_only_its_namespaces(guarded):
    def post(token, path, body, **more):
        return guarded.post(path, json=body | more, headers=bearer(token))

    outcome = {"id": "ours", "success": False}
    post(ACME, "/record", REFUND, id="ours")
    assert post(GLOBEX, "/recall", ASK).json()["sources"] == []
    assert failure(post(GLOBEX, "/feedback", outcome)) == (404, "not_found")
    for path, body in [("/recall", ASK), ("/record", REFUND), ("/feedback", outcome)]:
        assert failure(post(GLOBEX, path, body, namespace="acme")) == (403, "forbidden")
    assert failure(post(BOTH, "/recall", ASK)) == (422, "invalid")
    for token in (ACME, BOTH, ADMIN):
        assert post(token, "/recall", ASK, namespace="acme").json()["sources"] == ["ours"]


def test_with_tokens_any_host_name_is_answered_and_health_needs_none(guarded):
    assert guarded.get("/health", headers={"Host": "memory.example"}).json() == {"status": "ok"}


def test_the_openapi_document_is_valid_and_describes_the_real_answers(guarded, call):
    document = guarded.get("/openapi.json").json()
    openapi_spec_validator.validate(document)
    assert document["paths"]["/recall"]["post"]["security"] == [{"HTTPBearer": []}]
    for path, body in [("/record", REFUND), ("/recall", ASK), ("/recall", {}), ("/feedback", {"id": "a"})]:
        response = call(path, body)
        described = document["paths"][path]["post"]["responses"][str(response.status_code)]
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": document["components"]})


def test_metrics_count_calls_and_name_no_tenant():
    with jitmem.Memory("bank.db") as memory, serving(memory, Tokens(TOKENS, "tokens", "default")) as client:
        for path, body in [("/recall", ASK), ("/record", REFUND), ("/recall", ASK), ("/acme", {})]:
            client.post(path, json=body, headers=bearer(ACME))
        client.post(f"/recall?token={ACME}", json=ASK)
        text = client.get("/metrics", headers=bearer(GLOBEX)).text
    counts = {
        tuple(sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name in ("jitmem_calls_total", "jitmem_requests_total")
    }
    assert counts == {
        ("recall", "empty"): 1,
        ("recall", "ok"): 1,
        ("record", "ok"): 1,
        ("/recall", "200"): 2,
        ("/recall", "401"): 1,
        ("/record", "200"): 1,
        ("other", "404"): 1,
    }
    assert "acme" not in text
    assert ACME not in text


def test_health_fails_while_the_bank_hangs_and_then_recovers(monkeypatch):
    with jitmem.Memory("bank.db") as memory, serving(memory) as client:
        with closing(sqlite3.connect("bank.db")) as other, monkeypatch.context() as patch:
            patch.setattr(monitoring, "_SECONDS_FOR_THE_BANK", 0.05)
            other.execute("BEGIN EXCLUSIVE")
            assert failure(client.get("/health")) == (503, "bank_unavailable")
        assert client.get("/health").status_code == 200


def test_a_broken_bank_is_the_servers_fault_and_its_path_stays_private():
    with jitmem.Memory("bank.db") as memory, serving(memory) as client:
        Path("bank.db").write_bytes(b"not a bank " * 1000)
        answers = [
            client.post("/record", json=REFUND),
            client.post("/recall", json=ASK),
            client.get("/health"),
        ]
    assert [failure(answer) for answer in answers] == [(503, "bank_unavailable")] * 3
    assert "bank.db" not in "".join(answer.text for answer in answers)


def test_a_curators_error_is_an_outage_and_is_not_passed_on(server):
    server.script = lambda body: (500, {"error": {"message": "failed on another tenant's prompt"}}, {})
    config = jitmem.load_config("curator.retries=0")
    with (
        jitmem.Memory("bank.db", curator="vllm:curator", base_url=server.url, config=config) as memory,
        serving(memory) as client,
    ):
        client.post("/record", json=REFUND)
        response = client.post("/recall", json=ASK)
    assert failure(response) == (503, "outage")
    assert "tenant" not in response.text


def test_a_failing_redactor_is_the_servers_fault():
    with jitmem.Memory("bank.db", redact=len) as memory, serving(memory) as client:
        assert failure(client.post("/record", json=REFUND)) == (500, "internal")


def test_a_damaged_record_is_the_servers_fault_and_the_banks_path_stays_private():
    with jitmem.Memory("bank.db") as memory, serving(memory) as client:
        memory.record(**REFUND, id="ticket")
        with closing(sqlite3.connect("bank.db")) as other, other:
            other.execute("UPDATE contents SET trajectory = '{'")
        response = client.post("/feedback", json={"id": "ticket", "success": False})
    assert failure(response) == (500, "internal")
    assert "bank.db" not in response.text
