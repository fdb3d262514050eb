"""The server back end: with a real server, and with scripted ones for what can go wrong."""

import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import transformers

from pktjax.errors import InputError
from pktjax.knowledge.describing import Reply, ask_about, read_reply
from tests.knowledge.helpers import CODES, GENERATOR, GOOD, log_of


@pytest.fixture
def real_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"serve {GENERATOR} --host 127.0.0.1 --port {port} --device cpu --dtype float32"
    command = [sys.executable, "-m", "transformers.cli.transformers", *options.split()]
    output, deadline = tmp_path / "server.log", time.monotonic() + 600
    with output.open("w") as file:
        quiet = os.environ | {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        server = subprocess.Popen([*command, "--log-level", "info"], stderr=file, env=quiet)
    try:
        while "Uvicorn running" not in output.read_text():
            assert server.poll() is None, output.read_text()
            assert time.monotonic() < deadline, output.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def test_a_real_server_gives_the_models_greedy_reply(make, real_server):
    code = "def total(xs):\n    return sum(xs)\nprint(total([1, 2]))"
    made = make(log_of([code]), server=real_server, generator=GENERATOR, max_new_tokens=10)
    tokenizer = transformers.AutoTokenizer.from_pretrained(GENERATOR)
    model = transformers.AutoModelForCausalLM.from_pretrained(GENERATOR, dtype="float32")
    chat = [{"role": "user", "content": ask_about(code)}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    written = model.generate(**prompt, max_new_tokens=10, do_sample=False)[0, -10:]
    expected = read_reply(Reply(tokenizer.decode(written)))
    assert expected.text
    assert made.texts.loc[0, ["kind", "text"]].tolist() == [*expected]
    assert made.run["vectors"]["generator"]["replies_cut"] == 1


def test_each_kind_of_reply_is_retried_counted_and_embedded_as_the_record_says(make, serve):
    busy = iter([503, 429, GOOD])
    odd = {
        "100": lambda question: "It adds.",
        "101": lambda question: GOOD if "Now write" in question else "",
        "102": lambda question: next(busy),
        "103": lambda question: None,
        "104": lambda question: 500,
        "105": lambda question: b"<html>",
    }
    server = serve(lambda x: next((f(x) for key, f in odd.items() if key in x), GOOD))
    log = log_of([*CODES, ""])
    made = make(log, server=server.url)
    record, vectors = made.run["vectors"], made.arrays["vectors"]
    counts = {kind: x["count"] for kind, x in record["counts"].items()}
    assert counts == {"well_formed": 26, "free_text": 1, "empty": 1, "failed": 2, "no_code": 1}
    assert record["generator"]["asked_again"] == 2
    assert [sum(key in x for x in server.questions()) for key in odd] == [1, 2, 3, 2, 3, 1]
    assert "3 of 30 submissions got no description" in made.run["notes"][-1]

    texts = ["It adds.", *["Adds numbers. Concepts: loops, sums, variables"] * 2, *CODES[3:6]]
    alone = make(log_of(texts), code_only=True).arrays["vectors"][[0, 1, 1, 2, 3, 4]]
    np.testing.assert_allclose(vectors[:6], alone, atol=1e-5)
    assert np.abs(vectors).max(axis=1).min() > 0.1

    server.script, server.requests = lambda question: GOOD, []
    assert make(log, server=server.url).run["vectors"]["counts"]["well_formed"]["count"] == 29
    assert len(server.requests) == 4  # those whose first question got no text


def test_the_cache_is_keyed_by_code_model_and_settings(make, serve):
    server, other = serve(), serve()

    def requests(code="x = 1", **settings):
        before = len(server.requests + other.requests)
        make(log_of([code]), **{"server": server.url} | settings)
        return len(server.requests + other.requests) - before

    assert [requests(), requests(), requests("x = 1 \r\n\r\n"), requests(batch_size=1)] == [
        1,
        0,
        0,
        0,
    ]
    changes = {"code": "x = 2", "generator": "other", "max_new_tokens": 9, "server": other.url}
    assert [requests(**{name: x}) for name, x in changes.items()] == [1, 1, 1, 1]


def test_a_run_that_stops_keeps_its_replies(make, serve):
    server = serve(lambda question: GOOD if len(server.requests) <= 5 else 401)
    with pytest.raises(InputError, match="--api-key-env"):
        make(log_of(CODES), server=server.url, batch_size=1)
    resumed = []
    server.script = lambda question: resumed.append(question) or GOOD
    make(log_of(CODES), server=server.url)
    assert {x for x in CODES if any(x in question for question in resumed)} == set(CODES[5:])


def test_requests_run_at_once_and_hold_only_the_code_up_to_its_limit(make, serve):
    together = threading.Barrier(4, timeout=30)
    server = serve(lambda question: (together.wait(), GOOD)[1])
    log = log_of([*CODES[:3], "y" * 50]).assign(score=0.375, tests="Wrong Answer")
    made = make(log, server=server.url, max_code_chars=20)
    assert len(server.requests) == 4
    sent = str([body for _, body in server.requests])
    assert not [x for x in ("pupil-7", "task-9", "0.375", "Wrong", "y" * 21) if x in sent]
    assert ("y" * 20 in sent, made.run["vectors"]["code_cut"]) == (True, 1)


@pytest.mark.parametrize("key", [None, "named-key"])
def test_the_environment_sends_neither_code_nor_keys_anywhere(make, serve, monkeypatch, key):
    named, unnamed = serve(), serve()
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
        monkeypatch.setenv(name, unnamed.url.removesuffix("/v1"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Key: ambient")
    made = make(log_of(CODES[:1]), server=named.url, api_key=key)
    ((headers, _),) = named.requests
    assert ("ambient" in str(headers), unnamed.requests) == (False, [])
    assert headers["authorization"] == (key and f"Bearer {key}")
    assert "named-key" not in str(made)


def test_a_redirect_is_not_followed(make, serve):
    named, unnamed = serve(lambda question: 307), serve()
    named.location = f"{unnamed.url}/chat/completions"
    with pytest.raises(InputError, match="redirects"):
        make(log_of(CODES[:1]), server=named.url)
    assert unnamed.requests == []


@pytest.mark.parametrize(
    ("answer", "size", "message"),
    [(404, 1, "--generator"), (400, 30, "20 requests in a row"), ("", 3, "3 of 3 .* too many")],
)
def test_a_server_that_gives_no_text_gives_no_vectors(make, serve, answer, size, message):
    with pytest.raises(InputError, match=message):
        make(log_of(CODES[:size]), server=serve(lambda question: answer).url)


def test_a_rate_limit_that_names_no_delay_is_waited_out(make, serve):
    answers = iter([429] * 3 + [GOOD])  # one more than the client's own retries
    server = serve(lambda question: next(answers))
    server.says_when_to_retry = False
    start = time.monotonic()
    assert make(log_of(CODES[:1]), server=server.url).texts["kind"].tolist() == ["well_formed"]
    assert time.monotonic() - start > 3


def test_a_rate_limit_that_never_lifts_is_named(make, serve, monkeypatch):
    monkeypatch.setattr("pktjax.knowledge.server._RATE_LIMIT_WAITS", (0.01, 0.01))
    server = serve(lambda question: 429)
    with pytest.raises(InputError, match=r"keeps answering HTTP 429.*--batch-size"):
        make(log_of(CODES[:1]), server=server.url)
    assert len(server.requests) == 3 * 3


@pytest.mark.parametrize("through_proxy", [False, True])
def test_a_reasoning_model_is_asked_in_its_own_terms(make, serve, through_proxy):
    def reject(body):
        for name, kind in (("max_tokens", "parameter"), ("temperature", "value")):
            if name in body:
                fields = {} if through_proxy else {"param": name, "code": f"unsupported_{kind}"}
                return {"message": f"Unsupported {kind}: '{name}' is not for this model.", **fields}
        return None

    server = serve()
    server.reject = reject
    made = make(log_of(CODES), server=server.url, max_new_tokens=999, batch_size=4)
    assert set(made.texts["kind"]) == {"well_formed"}
    assert server.requests[-1][1]["max_completion_tokens"] == 999
    assert len(server.requests) <= len(CODES) + 2 * 4
    assert "replies are sampled" in str(made.run["notes"])


def test_other_causes_are_shown_without_the_servers_text(make, serve):
    thought_too_long = {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}
    server = serve(lambda question: json.dumps(thought_too_long).encode())
    with pytest.raises(InputError, match="cut at --max-new-tokens"):
        make(log_of(CODES[:1]), server=server.url)
    server.reject = lambda body: {"message": "temperature = 5", "code": "context_length_exceeded"}
    with pytest.raises(InputError, match="HTTP 400, context_length_exceeded") as error:
        make(log_of(CODES[:1]), server=server.url)
    assert "temperature" not in str(error.value)
    assert server.requests[-1][1]["temperature"] == 0


def test_a_private_certificate_is_trusted_only_if_named(make, serve, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = serve(tls=tls)
    with pytest.raises(InputError, match="name that in SSL_CERT_FILE"):
        make(log_of(CODES[:1]), server=server.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(InputError, match="names no file"):
        make(log_of(CODES[:1]), server=server.url)
    assert server.requests == []
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert make(log_of(CODES[:1]), server=server.url).texts["kind"].tolist() == ["well_formed"]


def test_an_unreachable_server_says_so(make):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot be reached"):
            make(log_of(CODES), server=f"http://127.0.0.1:{silent.getsockname()[1]}/v1")


def test_an_address_with_a_password_or_no_scheme_is_refused(make, serve):
    server = serve()
    for url in (server.url.replace("//", "//me:secret@"), server.url.removeprefix("http://")):
        with pytest.raises(InputError, match="--server takes") as error:
            make(log_of(CODES[:1]), server=url)
        assert ("secret" in str(error.value), server.requests) == (False, [])
