"""An order desk on litellm, with its own tool loop. Usage: [--stream] QUESTION..."""

import json
import os
import sys

import litellm

PROMPT = "You answer questions about orders. Look an order up before you answer."
ORDERS = {"A1": "shipped", "B2": "packed", "C3": "cancelled"}
MODEL = f"openai/{os.environ['MODEL']}"
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
GET_ORDER = {"name": "get_order", "description": "Look up an order by its id.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": GET_ORDER}]


def get_order(order_id: str) -> dict:
    return {"order_id": order_id, "status": ORDERS.get(order_id, "unknown")}


def answer(question: str, stream: bool) -> str | None:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    for _ in range(5):
        reply = litellm.completion(model=MODEL, messages=messages, tools=TOOLS, stream=stream)
        message = (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[0].message
        if not message.tool_calls:
            break
        messages.append(message.model_dump())
        for call in message.tool_calls:
            result = get_order(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return message.content


stream = "--stream" in sys.argv
for question in sys.argv[1 + stream :]:
    print(answer(question, stream))
