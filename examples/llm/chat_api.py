"""A stand-in for a chat API: `python3 chat_api.py [PORT]`. It repeats the last message.

A word is a token. It reports usage as OpenAI's Chat Completions API does, streamed and not.
"""

import http.server
import json
import sys
import time
from typing import Any

Json = dict[str, Any]

MOST_COMPLETION_TOKENS = 4096


class ChatApi(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/chat/completions":
            return self.send_json(404, {"error": {"message": "No such endpoint"}})
        try:
            asked = json.loads(body)
            prompts = [message["content"].split() for message in asked["messages"]]
            most = asked.get("max_completion_tokens") or MOST_COMPLETION_TOKENS
            words = prompts[-1][: max(1, min(most, MOST_COMPLETION_TOKENS))]
        except (AttributeError, LookupError, TypeError, ValueError):
            return self.send_json(400, {"error": {"message": "That is no chat request"}})
        usage = {"prompt_tokens": sum(map(len, prompts)), "completion_tokens": len(words)}
        usage["total_tokens"] = sum(usage.values())
        (self.stream if asked.get("stream") else self.complete)(asked, words, usage)

    def complete(self, asked: Json, words: list[str], usage: Json) -> None:
        message = {"role": "assistant", "content": " ".join(words)}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        self.send_json(200, answer(asked, "chat.completion", choices, usage))

    def stream(self, asked: Json, words: list[str], usage: Json) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        kind = "chat.completion.chunk"
        for index, word in enumerate(words):
            choice = {"index": 0, "delta": {"content": f" {word}" if index else word}}
            self.send_event(json.dumps(answer(asked, kind, [choice])))
        last = {"index": 0, "delta": {}, "finish_reason": "stop"}
        self.send_event(json.dumps(answer(asked, kind, [last])))
        if (asked.get("stream_options") or {}).get("include_usage"):
            self.send_event(json.dumps(answer(asked, kind, [], usage)))
        self.send_event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def send_event(self, data: str) -> None:
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def send_json(self, status: int, value: Json) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def answer(asked: Json, kind: str, choices: list[Json], usage: Json | None = None) -> Json:
    about = {"id": "chatcmpl-0", "created": int(time.time()), "model": asked.get("model")}
    return about | {"object": kind, "choices": choices, "usage": usage}


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 9000
    http.server.ThreadingHTTPServer(("127.0.0.1", port), ChatApi).serve_forever()
