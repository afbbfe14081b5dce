"""The least that does the job: the SDK's `create` in a loop. It records nothing."""

import asyncio
import json

import job
from openai import AsyncOpenAI


async def episode(client, slots, number):
    async with slots:
        messages = [{"role": "system", "content": job.PROMPT}, {"role": "user", "content": job.question(number)}]
        while True:
            reply = await client.chat.completions.create(model=job.MODEL, messages=messages, tools=[job.TOOL])
            message = reply.choices[0].message
            if not message.tool_calls:
                return len(messages) > 2 and job.EXPECTED in message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = job.find_order(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


async def main():
    slots = asyncio.Semaphore(job.AT_A_TIME)
    async with AsyncOpenAI() as client:
        passed = await asyncio.gather(*(episode(client, slots, n) for n in range(job.CASES) for _ in range(job.REPS)))
    print("passed", sum(passed))


asyncio.run(main())
