"""An order desk on LangChain, with structured output through a tool. Usage: [--stream] QUESTION..."""

import os
import sys

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from langchain_anthropic import ChatAnthropic
from pydantic import BaseModel

PROMPT = "You answer questions about orders. Look an order up before you answer."
ORDERS = {"A1": "shipped", "B2": "packed", "C3": "cancelled"}


class Answer(BaseModel):
    """The answer for the customer."""

    order_id: str
    status: str


@tool
def get_order(order_id: str) -> dict:
    """Look up an order by its id."""
    return {"order_id": order_id, "status": ORDERS.get(order_id, "unknown")}


stream = "--stream" in sys.argv
model = ChatAnthropic(model=os.environ["MODEL"], max_tokens=1024, streaming=stream)
agent = create_agent(model, [get_order], system_prompt=PROMPT, response_format=ToolStrategy(Answer))

for question in sys.argv[1 + stream :]:
    print(agent.invoke({"messages": [{"role": "user", "content": question}]})["structured_response"])
