"""A runner for upshift, protocol 1: it gives one case to the application, and prints what happened."""

import json
import sys

import openai
import todo


def main():
    job = json.load(sys.stdin)
    if job["endpoint"] != "chat_completions":
        sys.exit(f"This agent does not speak {job['endpoint']}.")
    result = {"protocol": 1, "api_calls": [], "tool_executions": []}

    def record_call(response):
        response.read()
        call = {"request": json.loads(response.request.content)}
        if response.is_success:
            call["response"] = response.json()
        else:
            call["error"] = {"message": response.text, "status_code": response.status_code}
        result["api_calls"].append(call)

    class Recorded(todo.Agent):
        def execute(self, name, arguments):
            output = super().execute(name, arguments)
            result["tool_executions"].append({"name": name, "arguments": arguments, "result": output})
            return output

    client = openai.OpenAI(http_client=openai.DefaultHttpxClient(event_hooks={"response": [record_call]}))
    agent = Recorded(client, job["model"], job["initial_state"].get("tasks", []))
    try:
        for text in job["user_messages"]:
            result["final_message"] = agent.ask(text)
    except openai.APIError as error:  # The provider's fault or the model's. Anything else is a crash.
        result["api_error"] = {
            "message": error.body.get("message", error.message) if isinstance(error.body, dict) else error.message,
            "status_code": getattr(error, "status_code", None),
            "type": error.type,
        }
    result["final_state"] = {"tasks": agent.tasks}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
