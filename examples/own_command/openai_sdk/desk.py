"""An order desk on the plain OpenAI SDK. With STREAM set, it streams."""

import json
import os

from openai import OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState

MODEL = os.environ.get("MODEL", "gpt-5.5")
PROMPT = "You answer questions about orders."
ORDERS = {"A1": "shipped", "B2": "packed", "C3": "cancelled"}
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [{"type": "function", "function": {"name": "get_order", "description": "An order.", "parameters": PARAMETERS}}]

client = OpenAI()


def get_order(order_id):
    return {"order_id": order_id, "status": ORDERS.get(order_id, "unknown")}


def complete(messages):
    request = {"model": MODEL, "messages": messages, "tools": TOOLS}
    request["temperature"] = 0.2
    if not os.environ.get("STREAM"):
        return client.chat.completions.create(**request).choices[0].message
    stream = client.chat.completions.create(**request, stream=True)
    state = ChatCompletionStreamState()
    for chunk in stream:
        state.handle_chunk(chunk)
    return state.get_final_completion().choices[0].message


def ask(question):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    while (message := complete(messages)).tool_calls:
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.function.name, "arguments": c.function.arguments}}
            for c in message.tool_calls
        ]
        messages.append({"role": "assistant", "content": message.content, "tool_calls": calls})
        for call in message.tool_calls:
            result = get_order(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return message.content
