"""Chats through OpenAI's SDK at the URL given until one chat has needed a retry, then streams one.

Prints the answers, and each response that the SDK saw, as JSON.
"""

import json
import sys
import time

import openai

responses = []


def note(response):
    seen = {"status": response.status_code, "headers": dict(response.headers)}
    responses.append(seen | {"at": time.monotonic()})


transport = openai.DefaultHttpxClient(event_hooks={"response": [note]}, trust_env=False)
client = openai.OpenAI(base_url=sys.argv[1], api_key="demo-free", http_client=transport)
chat = {
    "model": "echo",
    "messages": [{"role": "user", "content": "one two three"}],
    "max_completion_tokens": 10,
}
answers = []
while len(answers) < 100 and all(response["status"] == 200 for response in responses):
    answers.append(client.chat.completions.create(**chat).choices[0].message.content)
stream = client.chat.completions.create(**chat, stream=True, stream_options={"include_usage": True})
answers.append("".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices))
print(json.dumps({"answers": answers, "responses": responses}))
