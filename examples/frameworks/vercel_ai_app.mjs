// An order desk on the Vercel AI SDK. Usage: [--stream] QUESTION...
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const PROMPT = "You answer questions about orders. Look an order up before you answer.";
const ORDERS = { A1: "shipped", B2: "packed", C3: "cancelled" };

const get_order = tool({
  description: "Look up an order by its id.",
  inputSchema: z.object({ order_id: z.string() }),
  execute: ({ order_id }) => ({ order_id, status: ORDERS[order_id] ?? "unknown" }),
});

const stream = process.argv.includes("--stream");
for (const prompt of process.argv.slice(stream ? 3 : 2)) {
  const result = await (stream ? streamText : generateText)({
    model: openai.chat(process.env.MODEL),
    system: PROMPT,
    prompt,
    tools: { get_order },
    stopWhen: stepCountIs(5),
  });
  console.log(await result.text);
}
