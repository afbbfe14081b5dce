"""How the time of `upshift adapt --no-model` grows with the size of a repository.

python -m benchmarks.adapt_scale [FILES...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AGENT = """\
from openai import OpenAI
from shop.part0.unit0 import WORDS
client = OpenAI()
TOOLS = [{"type": "function", "function": {"name": "find_book", "parameters": {"type": "object"}}}]
def ask(text):
    messages = [{"role": "system", "content": WORDS}, {"role": "user", "content": text}]
    return client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
"""
FUNCTION = '''
def step_{n}(rows, limit=10):
    """Keep the rows that are under the limit."""
    kept = [row for row in rows if row["size"] < limit + {n}]
    for row in kept:
        row["label"] = json.dumps({{"step": {n}, "name": row["name"]}})
    return sorted(kept, key=lambda row: row["label"])
'''


def build(root, files):
    """Modules of 140 lines that import one another. One in 50 imports the agent, and one in 500 the SDK."""
    body = "".join(FUNCTION.format(n=n) for n in range(20))
    for n in range(files - 1):
        imports = ["import json", f"from shop.part{n // 200}.unit{n // 2} import step_1"] if n else ["import json"]
        imports += ["from desk import ask"] * (n % 50 == 49) + ["import openai"] * (n % 500 == 499)
        path = root / f"shop/part{n // 100}/unit{n}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([*imports, 'WORDS = "You lend books to readers."', body]))
    (root / "desk.py").write_text(AGENT)


def measure(files):
    with tempfile.TemporaryDirectory() as scratch:
        root, out = Path(scratch, "repo"), Path(scratch, "agent")
        build(root, files)
        started = time.perf_counter()
        command = [sys.executable, "-m", "upshift", "adapt", root, "--out", out, "--no-model"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=scratch).pid, 0)
        wall = time.perf_counter() - started
        assert status == 0 and (out / "system_prompt.txt").read_text() == "You lend books to readers."
        assert json.loads((out / "tools.json").read_text())[0]["function"]["name"] == "find_book"
    cpu, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10
    print(f"| {files:,} | {cpu:.1f} s | {wall:.1f} s | {memory} MB | {os.getloadavg()[0]:.1f} |", flush=True)


if __name__ == "__main__":
    print("| files | CPU | wall | peak memory | load |\n|---|---|---|---|---|")
    for size in map(int, sys.argv[1:] or (5_000, 50_000)):
        measure(size)
