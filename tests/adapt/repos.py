"""Small repositories, and the adapters that are made of them."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import Done, read, upshift

CLIENT = "from openai import OpenAI\nclient = OpenAI()\n"
LOOKUP = {
    "type": "function",
    "function": {"name": "find_book", "parameters": {"type": "object", "properties": {"title": {"type": "string"}}}},
}


def write(files, root="repo"):
    for name, text in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
    return Path(root)


def asking(prompt, before="", more=""):
    """A script that sends this expression as its system prompt."""
    messages = f'[{{"role": "system", "content": {prompt}}}, {{"role": "user", "content": "Is Emma in?"}}]'
    call = f'client.chat.completions.create(model="gpt-4o", messages={messages}, tools=[{LOOKUP}], {more})'
    return f"{CLIENT}{textwrap.dedent(before)}\n{call}\n"


@dataclass
class Made:
    done: Done
    folder: Path

    def text(self, name):
        return (self.folder / name).read_text()

    @property
    def config(self):
        return read(self.folder / "agent.json")

    @property
    def prompt(self):
        return self.text("system_prompt.txt")

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in read(self.folder / "tools.json")}

    @property
    def cases(self):
        return read(self.folder / "cases/cases.json")

    @property
    def messages(self):
        return [case["user_messages"][0] for case in self.cases]

    @property
    def everything(self):
        """The five files."""
        return "".join(path.read_text() for path in self.folder.rglob("*.*") if path.suffix != ".md")

    def section(self, title):
        return self.text("ADAPT_REPORT.md").split(f"## {title}\n")[1].split("\n## ")[0]


def adapt(files, *flags, source="repo", out="agent", code=0):
    write(files)
    done = upshift("adapt", "--out", out, *flags, "--", source)
    assert done.code == code, done.out + done.err
    return Made(done, Path(out))
