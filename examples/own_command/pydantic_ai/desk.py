"""An order desk on pydantic-ai. With STREAM set, it streams."""

import os

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModelSettings

MODEL = os.environ.get("MODEL", "anthropic:claude-sonnet-4-5")
ORDERS = {"A1": "shipped", "B2": "packed", "C3": "cancelled"}

settings = AnthropicModelSettings(max_tokens=4096, anthropic_thinking={"type": "enabled", "budget_tokens": 2048})
agent = Agent(MODEL, instructions="You answer questions about orders.", model_settings=settings)


@agent.tool_plain
def get_order(order_id: str) -> dict:
    """An order."""
    return {"order_id": order_id, "status": ORDERS.get(order_id, "unknown")}


def ask(question):
    return agent.run_stream_sync(question).get_output() if os.environ.get("STREAM") else agent.run_sync(question).output
