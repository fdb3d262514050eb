"""Replies from an OpenAI-compatible server: the one that the caller names, and no other."""

import re
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import httpx2
import openai

from pktjax.errors import InputError, refusing
from pktjax.knowledge.describing import Reply

_RETRIES = 2  # by the client, with growing waits, of timeouts, lost connections, 429 and 5xx
_RATE_LIMIT_WAITS = (2, 4, 8, 16, 32, 60, 60, 60)  # seconds; most limits are by the minute
_TIMEOUT = httpx2.Timeout(600, connect=3)
_MOST_FAILURES_IN_A_ROW = 20
_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_KEY_ADVICE = "Name the variable that holds its key with --api-key-env."
_CERTIFICATE_ADVICE = "If a private authority signed its certificate, name that in SSL_CERT_FILE."
_ADDRESS_ADVICE = "Check --generator, and that --server ends as it should, usually in /v1."
_UNSUPPORTED = re.compile(r"Unsupported \w+: '(max_tokens|temperature)'")


class ServerGenerator:
    def __init__(
        self, url: str, name: str, api_key: str | None, max_new_tokens: int, at_once: int
    ) -> None:
        # A password or a query would end up in the run's record.
        if not re.fullmatch(r"https?://[^/@?#\s]+[^@?#\s]*", url):
            raise InputError(
                "--server takes an address such as http://localhost:8000/v1, with no password "
                "and no query."
            )
        with refusing(f"--server {url}", "is no address", httpx2.InvalidURL):
            httpx2.URL(url)
        if api_key and not re.fullmatch("[!-~]+", api_key):
            raise InputError("The API key holds a space, a line break or the like.")
        self._url, self._name, self._api_key = url.rstrip("/"), name, api_key
        self._most, self._at_once = max_new_tokens, at_once
        self.identity = {"model": name, "server": self._url, "max_new_tokens": max_new_tokens}
        self.notes: set[str] = set()
        self._rejected: set[str] = set()  # parameters, as reasoning models reject two

    def replies(self, questions: Sequence[str]) -> Generator[dict[int, Reply]]:
        with refusing("SSL_CERT_FILE", "names no file of certificates"):
            trusted = httpx2.create_ssl_context(trust_env=True)
        transport = httpx2.Client(
            verify=trusted,
            trust_env=False,  # no proxy
            follow_redirects=False,
            limits=httpx2.Limits(max_connections=self._at_once),
            event_hooks={"request": [self._set_headers]},
        )
        client = openai.OpenAI(
            base_url=self._url,
            api_key="unused",
            http_client=transport,
            timeout=_TIMEOUT,
            max_retries=_RETRIES,
        )
        pool, failures, stopped = ThreadPoolExecutor(self._at_once), 0, threading.Event()
        try:
            asked = {pool.submit(self._ask, client, x, stopped): n for n, x in enumerate(questions)}
            for future in as_completed(asked):
                reply = future.result()
                failures = failures + 1 if reply.failure else 0
                if failures == _MOST_FAILURES_IN_A_ROW:
                    raise InputError(
                        f"{self._url}: {failures} requests in a row failed ({reply.failure}). "
                        "Replies so far are kept for the next run."
                    )
                yield {asked[future]: reply}
        finally:
            stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)
            client.close()

    def _set_headers(self, request: httpx2.Request) -> None:
        """The client adds keys, ids and headers from OPENAI_* variables, meant for elsewhere."""
        for name in set(request.headers) - _HEADERS:
            del request.headers[name]
        if self._api_key:
            request.headers["authorization"] = f"Bearer {self._api_key}"

    def _ask(self, client: openai.OpenAI, question: str, stopped: threading.Event) -> Reply:
        waits = iter(_RATE_LIMIT_WAITS)
        while not stopped.is_set():
            parameters = self._parameters()
            try:
                return self._request(client, question, parameters)
            except openai.RateLimitError as error:
                if error.code == "insufficient_quota" or (wait := next(waits, None)) is None:
                    raise InputError(
                        f"{self._url}: keeps answering {_cause(error)}. Check your quota, or lower "
                        "--batch-size. Replies so far are kept for the next run."
                    ) from None
                stopped.wait(wait)
            except openai.APIStatusError as error:
                self._stop_if_hopeless(error.status_code)
                if (name := _unsupported_parameter(error)) not in parameters:
                    return Reply("", failure=_cause(error))
                self._rejected.add(name)
        return Reply("", failure="stopped")

    def _parameters(self) -> dict[str, Any]:
        limit = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        if "temperature" not in self._rejected:
            return {limit: self._most, "temperature": 0}
        self.notes.add(
            f"{self._name} rejects a temperature of 0, so its replies are sampled. With another "
            "cache they would differ."
        )
        return {limit: self._most}

    def _request(self, client: openai.OpenAI, question: str, parameters: dict[str, Any]) -> Reply:
        try:
            choice = client.chat.completions.create(
                model=self._name,
                messages=[{"role": "user", "content": question}],
                **parameters,
            ).choices[0]
            return Reply((choice.message.content or "").strip(), choice.finish_reason == "length")
        except openai.APIStatusError:
            raise
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                is_untrusted = "certificate" in str(error.__cause__).lower()
                advice = _CERTIFICATE_ADVICE if is_untrusted else "Is the server running?"
                raise InputError(
                    f"{self._url}: cannot be reached ({error.__cause__}). {advice}"
                ) from error
            return Reply("", failure="no answer")
        except (openai.APIError, AttributeError, LookupError, TypeError, ValueError):
            return Reply("", failure="not a chat completion")

    def _stop_if_hopeless(self, status: int) -> None:
        if 300 <= status < 400:
            raise InputError(
                f"{self._url}: redirects elsewhere. Code goes only to the address in --server."
            )
        advice = {401: _KEY_ADVICE, 403: _KEY_ADVICE, 404: _ADDRESS_ADVICE, 405: _ADDRESS_ADVICE}
        if status in advice:
            raise InputError(f"{self._url}: answers HTTP {status}. {advice[status]}")


def _unsupported_parameter(error: openai.APIStatusError) -> str:
    if str(error.code).startswith("unsupported_") and error.param in ("max_tokens", "temperature"):
        return str(error.param)
    found = _UNSUPPORTED.search(error.message.replace("\\'", "'"))  # proxies pass on only the text
    return found[1] if found else ""


def _cause(error: openai.APIStatusError) -> str:
    """Leaves out the server's own text, which may quote the code."""
    names = (x for x in (error.code or error.type, error.param) if isinstance(x, str))
    plain = (name for name in names if re.fullmatch(r"[A-Za-z_.]{1,40}", name))
    return ", ".join([f"HTTP {error.status_code}", *plain])
