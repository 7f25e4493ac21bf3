"""A local OpenAI-compatible server whose answers a test chooses."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-4f9c2a7be1d3"
USAGE = {"prompt_tokens": 500, "completion_tokens": 50}


@dataclass
class ReceivedRequest:
    path: str
    headers: dict
    body: dict

    @property
    def data(self):
        """The fields of the pair that have been sent so far."""
        turns = [message["content"] for message in self.body["messages"] if message["role"] == "user"]
        return {name: value for turn in turns for name, value in json.loads(turn.split("\n")[-1]).items()}

    @property
    def has_page(self):
        return "page" in self.data


@dataclass
class RawResponse:
    status: int
    body: str | dict
    headers: dict = field(default_factory=dict)


def build_error(status, message, **headers):
    return RawResponse(status, {"error": {"message": message}}, headers)


def build_completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return RawResponse(200, {"choices": [choice], "usage": USAGE})


def answer_normally(request):
    """Give 1 from the snippet and 3 from the page, with one true quote and one false one."""
    if not request.has_page:
        return {"explanation": "It mentions an egg.", "label": 1}
    quotes = ["boil for seven minutes", "fry it in butter"]
    return {"explanation": "It gives the time.", "label": 3, "benefit": "revised", "quotes": quotes}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = ReceivedRequest(self.path, dict(self.headers), body)
        self.server.requests.append(request)
        response = self.server.respond(request)
        if response is None:
            self.close_connection = True
            return
        if not isinstance(response, RawResponse):
            response = build_completion(response if isinstance(response, str) else json.dumps(response))
        if response.status == 200:
            self.server.answered_requests.append(request)
        content = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in {"Content-Length": len(content), **response.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class LlmServer(ThreadingHTTPServer):
    """`respond(request)` returns an answer's fields, its text, a RawResponse, or None to disconnect."""

    request_queue_size = 256

    def __init__(self, respond=answer_normally):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.requests, self.answered_requests = respond, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.closing = threading.Event()  # a response that hangs waits for this

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore clients that disconnect."""

    def count_repeated_answers(self):
        """Return how many times it answered messages that it had answered before."""
        inputs = [json.dumps(request.body["messages"]) for request in self.answered_requests]
        return len(inputs) - len(set(inputs))
