"""The job that every contender does: a tool call and an answer for each rep of each case, then two checks."""

import os

CASES = int(os.environ.get("CASES", 100))
REPS = 5
AT_A_TIME = 32
MODEL = "gpt-4o"
PROMPT = "You track orders for a shop. Look an order up before you say where it is."
DESCRIPTION = "Find an order by its number."
TOOL = {
    "type": "function",
    "function": {
        "name": "find_order",
        "description": DESCRIPTION,
        "parameters": {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
    },
}
EXPECTED = "shipped"


def question(number):
    return f"Where is order {number}"


def find_order(number: int) -> dict:
    """Find an order by its number."""
    return {"number": number, "status": "shipped"}
