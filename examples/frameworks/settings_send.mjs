// Send one request for each job on standard input, with the job's `code` put where its `place` says.
import { json } from "node:stream/consumers";
import { createAnthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, tool } from "ai";
import { z } from "zod";

const anthropic = createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` });
const models = { chat_completions: openai.chat, responses: openai.responses, messages: anthropic };

for (const job of await json(process.stdin)) {
  const given = eval(`({ ${job.code} })`);
  const [own, call] = job.place.includes("`tool()`") ? [given, {}] : [{}, given];
  const tools = { get_order: tool({ inputSchema: z.object({ order_id: z.string() }), ...own }) };
  await generateText({ model: models[job.endpoint](job.model), prompt: job.id, tools, ...call }).catch((error) =>
    console.log(job.id, error.message),
  );
}
