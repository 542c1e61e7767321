"""A scripted Messages endpoint on loopback. Its replies have the form recorded from llama.cpp.

with MessagesStandin("first reply", Reply("cut", stop_reason="max_tokens"), quote_first_source) as model:
    answerer = start_answerer(retriever, **model.settings)

Each call takes the next step of the script, and the last step repeats. A step is a text, a `Reply`, a `Raw`,
or a function from the `Call` to one of those.

Calls of the judge are kept apart, in `judge_calls`, and follow the script of `judge_with`. By default it passes
everything.
"""

import html
import itertools
import json
import re
import select
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

_WAITS_A_PING = 2_400  # two minutes


@dataclass
class Reply:
    text: str | list = ""
    """Or a list of pieces, where a `threading.Event` holds the stream until it is set or the client leaves."""
    stop_reason: str | None = "end_turn"
    thinking: str | None = None
    ending: str = "normal"
    """Or `early` (a clean end with no stop reason), `cut` (the connection drops), or `error` (an error event)."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    blocks: list = field(default_factory=list)
    """Follow the text, such as those of `uses`. These and `usage` may be added to while the stream is held."""
    usage: dict = field(default_factory=dict)


def uses(*calls, **reply):
    """A reply that calls tools: each a name and its arguments, as a value or as raw text."""
    blocks = [
        {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": name, "input": arguments}
        for name, arguments in calls
    ]
    return Reply(**{"stop_reason": "tool_use", "blocks": blocks} | reply)


@dataclass
class Raw:
    status: int
    body: str | bytes = '{"type": "error", "error": {"type": "api_error", "message": "scripted failure"}}'
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    hung_up: threading.Event = field(default_factory=threading.Event)

    @property
    def system(self):
        first = self.body["messages"][0]
        return _text(first["content"] if first["role"] == "system" else self.body.get("system"))

    @property
    def prompt(self):
        return "\n".join(_text(message["content"]) for message in self.body["messages"] if message["role"] != "system")

    @property
    def sources(self):
        """The text of each source in the prompt, by id."""
        found = re.findall(r'<source id="(\d+)"[^>]*>(.*?)</source>', self.prompt, re.DOTALL)
        return {int(number): html.unescape(text) for number, text in found}

    @property
    def claims(self):
        """The text of each claim that the judge is asked about, by id."""
        found = re.findall(r'<claim id="(\d+)">(.*?)</claim>', self.prompt, re.DOTALL)
        return {int(number): html.unescape(text) for number, text in found}

    def cite(self, quote):
        """A cite of the first source that holds `quote`, or None."""
        number = next((number for number, text in self.sources.items() if quote in text), None)
        return number and f'<cite source="{number}">{html.escape(quote, quote=False)}</cite>'


def _text(content):
    if isinstance(content, str | None):
        return content or ""
    return "\n".join(block.get("text") or block.get("content") or "" for block in content)


def quote_first_source(call):
    """A step that passes every check on any corpus."""
    line = max(call.sources[1].splitlines(), key=len).strip()
    return f"The documents address this. {call.cite(line)}"


def rules(reason="Its quote says so.", **words):
    """A step of the judge. `rules(doubtful="bonus")` doubts the claims that hold that word, and supports the others."""

    def step(call):
        verdicts = {
            number: next((verdict for verdict, word in words.items() if word in claim), "supported")
            for number, claim in call.claims.items()
        }
        return "\n".join(f'<reason>{reason}</reason><verdict claim="{n}">{v}</verdict>' for n, v in verdicts.items())

    return step


class MessagesStandin:
    api = "anthropic"

    def __init__(self, *steps):
        self.calls = []
        self.judge_calls = []
        self.called = threading.Event()
        self.closed = threading.Event()
        self._lock = threading.Lock()
        self.script(*steps)
        self._server = _Server(("127.0.0.1", 0), self.handler())
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.settings = {"answer_model": "standin", "answer_api": self.api, "answer_base_url": self.url}
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def handler(self):
        return Handler

    def script(self, *steps):
        """Start again with other steps."""
        with self._lock:
            self._steps = list(steps) or [quote_first_source]
            self.calls.clear()
            self.called.clear()
        self.judge_with()

    def judge_with(self, *steps):
        """After `script`, which resets it."""
        with self._lock:
            self._judge_steps = list(steps) or [rules()]
            self.judge_calls.clear()

    def next_reply(self, call):
        with self._lock:
            steps, calls = (self._judge_steps, self.judge_calls) if call.claims else (self._steps, self.calls)
            step = steps[min(len(calls), len(steps) - 1)]
            calls.append(call)
        self.called.set()
        step = step(call) if callable(step) else step
        return Reply(step) if isinstance(step, str) else step

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Handler(BaseHTTPRequestHandler):
    route = "/v1/messages"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.call = Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        reply = (
            self.server.standin.next_reply(self.call) if self.path.partition("?")[0].endswith(self.route) else Raw(404)
        )
        try:
            if isinstance(reply, Raw):
                self._send_raw(reply)
            elif body.get("stream"):
                self._send_stream(reply)
            else:
                self._send_raw(Raw(200, json.dumps(self._message(reply)), "application/json; charset=utf-8"))
        except ConnectionError:
            self.call.hung_up.set()
            self.close_connection = True

    def _message(self, reply):
        text = "".join(piece for piece in pieces_of(reply) if isinstance(piece, str))
        thinking = [{"type": "thinking", "thinking": reply.thinking, "signature": ""}] if reply.thinking else []
        prompt = self.call.system + self.call.prompt
        return {
            "id": "chatcmpl-standin",
            "type": "message",
            "role": "assistant",
            "content": [*thinking, *([{"type": "text", "text": text}] if text else []), *reply.blocks],
            "model": self.call.body["model"],
            "stop_reason": reply.stop_reason,
            "stop_sequence": None,
            "usage": {
                "cache_read_input_tokens": 0,
                "input_tokens": reply.input_tokens or len(prompt) // 4,
                "output_tokens": reply.output_tokens or len(text) // 4 + 1,
                **reply.usage,
            },
        }

    def _send_raw(self, reply):
        self.send_response(reply.status)
        body = reply.body if isinstance(reply.body, bytes) else reply.body.encode()
        for name, value in {"content-type": reply.content_type, "content-length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _begin_stream(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def _send_stream(self, reply):
        self._begin_stream()
        message = self._message(reply)
        usage = message["usage"]
        opening = {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 0}}
        self._event("message_start", message=opening)
        index = 0
        if reply.thinking:
            self._event("content_block_start", index=0, content_block={"type": "thinking", "thinking": ""})
            self._event("content_block_delta", index=0, delta={"type": "thinking_delta", "thinking": reply.thinking})
            self._event("content_block_stop", index=0)
            index = 1
        self._event("content_block_start", index=index, content_block={"type": "text", "text": ""})
        for piece in pieces_of(reply):
            if isinstance(piece, str):
                self._event("content_block_delta", index=index, delta={"type": "text_delta", "text": piece})
            else:
                self._hold(piece)
        for block in reply.blocks:
            self._event("content_block_stop", index=index)
            index += 1
            self._send_block(index, block)
        if reply.ending == "cut":
            self.close_connection = True
            return
        if reply.ending == "error":
            self._event("error", error={"type": "overloaded_error", "message": "Overloaded"})
        if reply.ending == "normal":
            self._event("content_block_stop", index=index)
            stop = {"stop_reason": reply.stop_reason, "stop_sequence": None}
            self._event("message_delta", delta=stop, usage={"output_tokens": (usage | reply.usage)["output_tokens"]})
            self._event("message_stop")
        self.wfile.write(b"0\r\n\r\n")

    def _send_block(self, index, block):
        """A call's arguments and a thought's words come in pieces, and a signature after them."""
        emptied = {
            name: empty for name, empty in {"input": {}, "thinking": "", "signature": ""}.items() if name in block
        }
        self._event("content_block_start", index=index, content_block=block | emptied)
        arguments = block.get("input", "")
        for kind, name, text in [
            ("input_json_delta", "partial_json", arguments if isinstance(arguments, str) else json.dumps(arguments)),
            ("thinking_delta", "thinking", block.get("thinking", "")),
        ]:
            for piece in pieces_of(Reply(text)):
                self._event("content_block_delta", index=index, delta={"type": kind, name: piece})
        if signature := block.get("signature"):
            self._event("content_block_delta", index=index, delta={"type": "signature_delta", "signature": signature})

    def _event(self, kind, **fields):
        self._write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n")

    def _write(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _hold(self, gate):
        for waits in itertools.count(1):
            if gate.wait(0.05):
                return
            if waits % _WAITS_A_PING == 0:
                self._event("ping")
            # The client sends nothing while it waits, so a readable socket is a closed one.
            if self.server.standin.closed.is_set() or select.select([self.connection], [], [], 0)[0]:
                raise ConnectionError


def pieces_of(reply):
    """A text arrives in short pieces that cut through tags, as tokens do."""
    if isinstance(reply.text, list):
        return reply.text
    return [reply.text[start : start + 7] for start in range(0, len(reply.text), 7)]
