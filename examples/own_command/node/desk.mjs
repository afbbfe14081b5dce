// An order desk on fetch alone.
const MODEL = process.env.MODEL ?? "gpt-5.5";
const ORDERS = { A1: "shipped", B2: "packed", C3: "cancelled" };
const parameters = { type: "object", properties: { order_id: { type: "string" } }, required: ["order_id"] };
const tools = [{ type: "function", function: { name: "get_order", description: "An order.", parameters } }];

async function complete(messages) {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
    body: JSON.stringify({ model: MODEL, messages, tools, temperature: 0.2 }),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).choices[0].message;
}

export async function ask(question) {
  const messages = [
    { role: "system", content: "You answer questions about orders." },
    { role: "user", content: question },
  ];
  for (;;) {
    const message = await complete(messages);
    if (!message.tool_calls) return message.content;
    messages.push(message);
    for (const call of message.tool_calls) {
      const { order_id } = JSON.parse(call.function.arguments);
      const content = JSON.stringify({ order_id, status: ORDERS[order_id] ?? "unknown" });
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
}
