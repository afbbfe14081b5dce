"""The application: a small to-do agent that knows nothing of upshift."""

import json

PROMPT = 'You keep a to-do list. After adding a task, answer "Added: " and its title.'
PARAMS = {"temperature": 0}
MAX_TURNS = 12

TITLE = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
TOOLS = [
    {"type": "function", "function": {"name": "add_task", "description": "Add a task.", "parameters": TITLE}},
    {"type": "function", "function": {"name": "list_tasks", "description": "List the tasks."}},
]


class Agent:
    def __init__(self, client, model, tasks):
        self.client, self.model, self.tasks = client, model, tasks
        self.messages = [{"role": "system", "content": PROMPT}]

    def ask(self, text):
        self.messages.append({"role": "user", "content": text})
        for _ in range(MAX_TURNS):
            reply = self.client.chat.completions.create(model=self.model, messages=self.messages, tools=TOOLS, **PARAMS)
            message = reply.choices[0].message
            self.messages.append(message.model_dump(exclude_unset=True))
            if not message.tool_calls:
                return message.content or ""
            for call in message.tool_calls:
                output = self.execute(call.function.name, call.function.arguments)
                self.messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(output)})
        return ""

    def execute(self, name, arguments):
        if name == "list_tasks":
            return {"tasks": list(self.tasks)}
        if name != "add_task":
            return {"error": f"There is no tool named {name}."}
        try:
            task = {"title": json.loads(arguments)["title"], "status": "open"}
        except (ValueError, KeyError, TypeError):
            return {"error": "title is required."}
        self.tasks.append(task)
        return task
