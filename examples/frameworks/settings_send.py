"""Send one request for each job on standard input, with the job's `code` put where its `place` says."""

import asyncio
import json
import sys
from types import SimpleNamespace

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
SCHEMA["additionalProperties"] = False
FUNCTION = {"name": "get_order", "description": "Look up an order.", "parameters": SCHEMA}


def get_order(order_id: str) -> str:
    """Look up an order."""
    return order_id


def get_time() -> str:
    """With one tool alone, pydantic-ai sends `required` in place of its name."""
    return "noon"


def given(job: SimpleNamespace, marker: str) -> dict:
    """The job's code as keyword arguments, if its place holds `marker`."""
    if marker not in job.place:
        return {}
    return eval(f"{{{job.code}}}" if job.code.startswith('"') else f"dict({job.code})")


def openai_sdk(job):
    from openai import OpenAI

    client, tool, call = (given(job, marker) for marker in ("OpenAI()", "definition", "create()"))
    if job.endpoint == "responses":
        create, call = OpenAI(**client).responses.create, call | {"input": job.messages}
        create(model=job.model, tools=[{"type": "function", **FUNCTION, **tool}], **call)
    else:
        create, call = OpenAI(**client).chat.completions.create, call | {"messages": job.messages}
        create(model=job.model, tools=[{"type": "function", "function": FUNCTION | tool}], **call)


def anthropic_sdk(job):
    from anthropic import Anthropic

    client, tool, call = (given(job, marker) for marker in ("Anthropic()", "definition", "create()"))
    tools = [{"name": "get_order", "input_schema": SCHEMA, **tool}]
    Anthropic(**client).messages.create(
        model=job.model, messages=job.messages, tools=tools, **{"max_tokens": 99} | call
    )


def pydantic_ai(job):
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI
    from pydantic_ai import Agent, Tool
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    client, tool, settings = (given(job, marker) for marker in ("SDK client", "Tool()", "ModelSettings"))
    if job.endpoint == "messages":
        if settings.keys() & {"temperature", "top_p", "top_k"}:
            client["default_headers"] = {"anthropic-version": "2023-06-01"}
        model = AnthropicModel(job.model, provider=AnthropicProvider(anthropic_client=AsyncAnthropic(**client)))
    else:
        kind = OpenAIResponsesModel if job.endpoint == "responses" else OpenAIChatModel
        model = kind(job.model, provider=OpenAIProvider(openai_client=AsyncOpenAI(**client)))

    class EachStep(AbstractCapability):
        def get_model_settings(self):
            return lambda _: settings

    where = {"capabilities": [EachStep()]} if "tool_choice" in settings else {"model_settings": settings}
    Agent(model, tools=[Tool(get_order, **tool), get_time], **where).run_sync(job.id)


def litellm(job):
    import litellm

    if direct := given(job, "litellm.responses()"):
        litellm.responses(model=f"openai/{job.model}", input=job.messages, **direct)
        return
    prefix = {"chat_completions": "openai", "responses": "openai/responses", "messages": "anthropic"}[job.endpoint]
    tools = [{"type": "function", "function": FUNCTION | given(job, "definition")}]
    litellm.completion(f"{prefix}/{job.model}", job.messages, tools=tools, **given(job, "completion()"))


def langchain(job):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    if job.endpoint == "messages":
        model = ChatAnthropic(model=job.model, **given(job, "ChatAnthropic()"))
    else:
        model = ChatOpenAI(model=job.model, use_responses_api=job.endpoint == "responses", **given(job, "ChatOpenAI()"))
    model.bind_tools([get_order], **given(job, "bind_tools()")).invoke(job.id)


def openai_agents(job):
    from agents import Agent, ModelSettings, Runner, function_tool, set_default_openai_api

    tool, settings = given(job, "function_tool()"), given(job, "ModelSettings")
    set_default_openai_api(job.endpoint)
    tools = [function_tool(get_order, **tool)]
    Runner.run_sync(Agent("orders", model=job.model, tools=tools, model_settings=ModelSettings(**settings)), job.id)


def claude_agent_sdk(job):
    from claude_agent_sdk import ClaudeAgentOptions, query

    async def ask():
        options = ClaudeAgentOptions(model=job.model, tools=[], **given(job, "ClaudeAgentOptions()"))
        async for _ in query(prompt=job.id, options=options):
            pass

    asyncio.run(ask())


if __name__ == "__main__":
    send = globals()[sys.argv[1].replace("-", "_")]
    for job in json.load(sys.stdin):
        try:
            send(SimpleNamespace(**job, messages=[{"role": "user", "content": job["id"]}]))
        except Exception as error:
            print(job["id"], repr(error)[:300], flush=True)
