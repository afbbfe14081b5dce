"""An order desk on openai-agents, which forces a tool on the first turn only. Usage: [--stream] QUESTION..."""

import asyncio
import json
import os
import sys

from agents import Agent, ModelSettings, Runner, function_tool

PROMPT = "You answer questions about orders. Look an order up before you answer."
ORDERS = {"A1": "shipped", "B2": "packed", "C3": "cancelled"}


@function_tool
def get_order(order_id: str) -> str:
    """Look up an order by its id."""
    return json.dumps({"order_id": order_id, "status": ORDERS.get(order_id, "unknown")})


settings = ModelSettings(tool_choice="required", reasoning={"effort": "none"})
agent = Agent("orders", model=os.environ["MODEL"], instructions=PROMPT, tools=[get_order], model_settings=settings)


async def main(stream: bool) -> None:
    for question in sys.argv[1 + stream :]:
        if stream:
            result = Runner.run_streamed(agent, question)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, question)
        print(result.final_output)


asyncio.run(main("--stream" in sys.argv))
