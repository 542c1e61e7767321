"""A scripted chat-completions endpoint. It plays the scripts of `MessagesStandin`, in the form that OpenAI has."""

import json

from tests.standins.messages import Handler, MessagesStandin, Reply, pieces_of

_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "stop"}


class ChatStandin(MessagesStandin):
    api = "openai"

    def handler(self):
        return _Handler


class _Handler(Handler):
    route = "/chat/completions"

    def _send_stream(self, reply):
        self._begin_stream()
        self._delta(role="assistant", content="")
        if reply.thinking:
            self._delta(reasoning_content=reply.thinking)
        for piece in pieces_of(reply):
            if isinstance(piece, str):
                self._delta(content=piece)
            else:
                self._hold(piece)
        for index, block in enumerate(reply.blocks):
            self._send_block(index, block)
        if reply.stop_reason == "refusal":
            self._delta(refusal="I can't help with that.")
        if reply.ending == "cut":
            self.close_connection = True
            return
        if reply.ending == "error":
            self._data(error={"type": "server_error", "code": "rate_limit_exceeded", "message": "Overloaded"})
        if reply.ending == "normal":
            self._delta(_FINISH_REASONS.get(reply.stop_reason, reply.stop_reason))
            if self.call.body.get("stream_options", {}).get("include_usage"):
                self._chunk([], usage=self._usage(reply))
            self._write("data: [DONE]\n\n")
        self.wfile.write(b"0\r\n\r\n")

    def _send_block(self, index, block):
        if block["type"] != "tool_use":
            self._delta(reasoning_content=block.get("thinking"))
            return
        opening = {"index": index, "id": block.get("id"), "type": "function", "function": {"name": block["name"]}}
        self._delta(tool_calls=[opening])
        arguments = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
        for piece in pieces_of(Reply(arguments)):
            self._delta(tool_calls=[{"index": index, "function": {"arguments": piece}}])

    def _usage(self, reply):
        usage = self._message(reply)["usage"]
        read, written = usage["cache_read_input_tokens"], usage.get("cache_creation_input_tokens", 0)
        prompt = usage["input_tokens"] + read + written
        return {
            "prompt_tokens": prompt,
            "completion_tokens": usage["output_tokens"],
            "total_tokens": prompt + usage["output_tokens"],
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        }

    def _delta(self, finish_reason=None, **delta):
        self._chunk([{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _chunk(self, choices, **more):
        model = self.call.body["model"]
        self._data(
            id="chatcmpl-standin", object="chat.completion.chunk", created=0, model=model, choices=choices, **more
        )

    def _data(self, **fields):
        self._write(f"data: {json.dumps(fields)}\n\n")

    def _event(self, kind):
        self._write(f": {kind}\n\n")


STANDINS = {standin.api: standin for standin in (MessagesStandin, ChatStandin)}
