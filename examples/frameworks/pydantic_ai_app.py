"""An order desk on pydantic-ai, with a thinking budget. Usage: [--stream] QUESTION..."""

import os
import sys

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModelSettings

PROMPT = "You answer questions about orders. Look an order up before you answer."
ORDERS = {"A1": "shipped", "B2": "packed", "C3": "cancelled"}

settings = AnthropicModelSettings(max_tokens=4096, anthropic_thinking={"type": "enabled", "budget_tokens": 2048})
agent = Agent(f"anthropic:{os.environ['MODEL']}", instructions=PROMPT, model_settings=settings)


@agent.tool_plain
def get_order(order_id: str) -> dict:
    """Look up an order by its id."""
    return {"order_id": order_id, "status": ORDERS.get(order_id, "unknown")}


stream = "--stream" in sys.argv
for question in sys.argv[1 + stream :]:
    print(agent.run_stream_sync(question).get_output() if stream else agent.run_sync(question).output)
