"""The job in pydantic-evals. Its report stays in memory."""

import job
from pydantic_ai import Agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

agent = Agent(f"openai-chat:{job.MODEL}", instructions=job.PROMPT, tools=[job.find_order])


async def task(question):
    return (await agent.run(question)).output


cases = [Case(name=f"order{number}", inputs=job.question(number)) for number in range(job.CASES)]
dataset = Dataset(name="orders", cases=cases, evaluators=[Contains(job.EXPECTED)])
report = dataset.evaluate_sync(task, repeat=job.REPS, max_concurrency=job.AT_A_TIME, progress=False)
print("passed", sum(all(found.value for found in case.assertions.values()) for case in report.cases))
