// A runner for upshift, protocol 1, around a small to-do agent. It needs Node 18 or later, and no package.
// To use it on your own agent, replace `converse` with a call into your code, and keep `main`.
import { readFileSync } from "node:fs";

const PROMPT = 'You keep a to-do list. After adding a task, answer "Added: " and its title.';
const PARAMS = { temperature: 0 };
const MAX_TURNS = 12;

const TOOLS = {
  add_task: {
    description: "Add a task to the list.",
    parameters: { type: "object", properties: { title: { type: "string" } }, required: ["title"] },
    run: (state, { title }) => {
      state.tasks.push({ title, status: "open" });
      return { title, status: "open" };
    },
  },
  list_tasks: {
    description: "List the tasks.",
    parameters: { type: "object", properties: {} },
    run: (state) => ({ tasks: structuredClone(state.tasks) }),
  },
};

class ApiError extends Error {
  constructor(report) {
    super(report.message);
    this.report = report;
  }
}

async function complete(request, result) {
  const { OPENAI_API_KEY: key, OPENAI_BASE_URL: base } = process.env;
  if (!key && !base) throw new Error("Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local host.");
  const call = { request: structuredClone(request) };
  result.api_calls.push(call);
  let reply, text;
  try {
    reply = await fetch(`${(base ?? "https://api.openai.com/v1").replace(/\/$/, "")}/chat/completions`, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${key ?? "no-key"}` },
      body: JSON.stringify(request),
    });
    text = await reply.text();
  } catch (error) {
    throw new ApiError({ message: String(error.cause ?? error), type: "connection_error" });
  }
  const body = parse(text);
  if (!reply.ok) {
    throw new ApiError({ message: body?.error?.message ?? text, status_code: reply.status, type: body?.error?.type });
  }
  call.response = body;
  return body.choices[0].message;
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// A model's mistake is answered with an error. A crash would lose the episode, and not count against the model.
function execute(state, name, args) {
  if (!Object.hasOwn(TOOLS, name)) return { error: `There is no tool named ${name}.` };
  const missing = (TOOLS[name].parameters.required ?? []).find((key) => args?.[key] === undefined);
  return missing ? { error: `${missing} is required.` } : TOOLS[name].run(state, args);
}

async function converse(job, result) {
  const tools = Object.entries(TOOLS).map(([name, { description, parameters }]) => ({
    type: "function",
    function: { name, description, parameters },
  }));
  const messages = [{ role: "system", content: PROMPT }];
  for (const [segment, content] of job.user_messages.entries()) {
    messages.push({ role: "user", content });
    while (result.api_calls.length < MAX_TURNS) {
      const turn = result.api_calls.length;
      const message = await complete({ model: job.model, messages, tools, ...PARAMS }, result);
      messages.push(message);
      if (!message.tool_calls?.length) {
        result.final_message = message.content ?? "";
        break;
      }
      for (const { id, function: call } of message.tool_calls) {
        const output = execute(result.final_state, call.name, parse(call.arguments));
        result.tool_executions.push({ name: call.name, arguments: call.arguments, result: output, turn, segment });
        messages.push({ role: "tool", tool_call_id: id, content: JSON.stringify(output) });
      }
    }
  }
}

async function main() {
  const job = JSON.parse(readFileSync(0, "utf8"));
  if (job.endpoint !== "chat_completions") throw new Error(`This agent does not speak ${job.endpoint}.`);
  const result = { protocol: 1, tool_executions: [], api_calls: [], final_state: { tasks: [], ...job.initial_state } };
  try {
    await converse(job, result);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    result.api_error = error.report;
  }
  console.log(JSON.stringify(result));
}

await main();
