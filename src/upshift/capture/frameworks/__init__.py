"""Which framework sent a request, and where each setting lives in it."""

from collections.abc import Mapping
from dataclasses import dataclass

from upshift.edits import Edit


@dataclass(frozen=True)
class Framework:
    name: str
    title: str
    user_agents: tuple[str, ...]


FRAMEWORKS: Mapping[str, Framework] = {
    framework.name: framework
    for framework in (
        Framework("openai-sdk", "the OpenAI SDK", ("openai/", "asyncopenai/")),
        Framework("anthropic-sdk", "the Anthropic SDK", ("anthropic/", "asyncanthropic/")),
        Framework("pydantic-ai", "pydantic-ai", ("pydantic-ai/",)),
        Framework("litellm", "litellm", ("litellm/",)),
        Framework("langchain", "LangChain", ("langchain",)),
        Framework("openai-agents", "openai-agents", ("agents/python",)),
        Framework("vercel-ai", "the Vercel AI SDK", ("ai/", "ai-sdk")),
        Framework("claude-agent-sdk", "the Claude Agent SDK", ("claude-cli/",)),
        Framework("opencode", "opencode", ("opencode/",)),
    )
}


def detect(headers: Mapping[str, str]) -> str | None:
    """The name of the framework that sent these request headers, if they tell."""
    agent = next((value for name, value in headers.items() if name.lower() == "user-agent"), "").lower()
    return next((name for name, framework in FRAMEWORKS.items() if agent.startswith(framework.user_agents)), None)


def advise(framework: str, edit: Edit, endpoint: str) -> str:
    """One sentence on how to make `edit` in the framework. `endpoint` is the one in use before the edit."""
    return f"In {FRAMEWORKS[framework].title}, this is not mapped: {edit}."


def search_terms(framework: str, edit: Edit, endpoint: str) -> list[str]:
    """Text to look for in the user's code, the most telling first."""
    return []


def caveat(framework: str) -> str:
    """How the framework reshapes requests by model name, or nothing if it does not."""
    return ""
