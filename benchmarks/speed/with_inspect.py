"""The job in Inspect AI, which writes its usual log."""

import json

import job
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolDef


async def find_order(number: int) -> str:
    return json.dumps(job.find_order(number))


tool = ToolDef(find_order, description=job.DESCRIPTION, parameters={"number": "The order's number."})
task = Task(
    dataset=[Sample(job.question(number), target=job.EXPECTED) for number in range(job.CASES)],
    solver=[system_message(job.PROMPT), use_tools(tool), generate()],
    scorer=includes(),
    epochs=job.REPS,
)
[log] = eval(
    task,
    model=f"openai/{job.MODEL}",
    model_args={"responses_api": False},
    max_connections=job.AT_A_TIME,
    display="none",
)
print("passed", round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples))
