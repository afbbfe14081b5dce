"""A chat-completions host on loopback that calls the tool and then answers, after a set delay."""

import asyncio
import json

from aiohttp import web


def completion(body):
    last = body["messages"][-1]
    message, stop = {"role": "assistant", "content": "That order has shipped."}, "stop"
    if last["role"] == "user":
        function = {"name": "find_order", "arguments": json.dumps({"number": int(last["content"].split()[-1])})}
        calls = [{"id": "call_1", "type": "function", "function": function}]
        message, stop = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def serve(listener):
    """The delay in milliseconds is the first part of the path."""

    async def answer(request):
        body = await request.json()
        await asyncio.sleep(int(request.match_info["delay"]) / 1000)
        return web.json_response(completion(body))

    app = web.Application()
    app.router.add_post("/{delay}/v1/chat/completions", answer)
    web.run_app(app, sock=listener, print=None, access_log=None)
