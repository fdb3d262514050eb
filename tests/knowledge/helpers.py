"""Small real models, invented code, and a server that says what a test tells it to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd

GENERATOR = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
GOOD = "Description: Adds numbers.\nConcepts: loops, sums, variables"
CODES = [f"print({number} + total)" for number in range(100, 130)]


def log_of(codes):
    return pd.DataFrame({"code": codes}).assign(
        student="pupil-7", problem="task-9", correct=0, order=range(len(codes))
    )


class Scripted(ThreadingHTTPServer):
    """`script` maps a question to a reply's text, an HTTP status, or a raw body.

    `reject` maps a request's body to the error of an HTTP 400, or to None.
    """

    request_queue_size = 64

    def __init__(self, script, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.location = script, [], ""
        self.reject, self.says_when_to_retry = lambda body: None, True
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def questions(self):
        return [body["messages"][0]["content"] for _, body in self.requests]

    def handle_error(self, request, client_address):
        """A client that gives up closes its connections."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.headers, body))
        answer = self.server.script(body["messages"][0]["content"])
        status, data = (answer, b"{}") if isinstance(answer, int) else (200, answer)
        if error := self.server.reject(body):
            status, data = 400, json.dumps({"error": error}).encode()
        if not isinstance(data, bytes):
            choice = {"message": {"role": "assistant", "content": data}, "finish_reason": "stop"}
            data = json.dumps({"choices": [choice]}).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        if self.server.says_when_to_retry:
            self.send_header("retry-after-ms", "1")
        self.send_header("location", self.server.location)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
