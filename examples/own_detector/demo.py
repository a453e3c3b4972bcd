"""Prints the events of a run whose builds start to warn, for `tallystick append`."""

import json

print(json.dumps({"id": "start", "type": "run.started", "run": "build", "agent": "builder"}))
for step in range(30):
    output = "compiled\n" + "warning: unused variable\n" * (4 if step >= 20 else 0)
    action = {"type": "action.done", "run": "build", "tool": "compile", "output": output}
    print(json.dumps({"id": f"step-{step}", **action}))
