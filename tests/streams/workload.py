"""A seeded stream that exercises every part of the governor's state."""

import random

POLICY = {
    "tools": {
        "low": ["read"],
        "reversible": ["edit"],
        "irreversible": ["push"],
        "costly": ["train"],
    },
    "budget": {"run_usd": 30, "agent_usd": 200, "period": "hour"},
    "audit": {"rate": 0.5},
    "checks": {"floor_steps": 10},
}


def workload(seed, count, runs=8, fleets=("default",), reviews=False):
    """With `reviews`, some answers come too late and are refused."""
    rng = random.Random(seed)
    for n in range(count):
        run = f"run-{n // 100 + rng.randrange(runs)}"
        action, tool = f"a{n // 40}", rng.choice(["read", "edit", "push", "train"])
        paths = [rng.choice(["src/a.py"] * 9 + ["api/b.py"])]
        choices = [
            (1, "run.started", {"agent": f"agent-{rng.randrange(2)}"}),
            (8, "action.done", {"tool": tool, "action": action, "ok": rng.random() > 0.2}),
            (3, "action.done", {"tool": "edit", "paths": paths, "output": f"line {n}"}),
            (4, "action.proposed", {"action": action, "tool": tool, "estimate_usd": 2}),
            (4, "usage.recorded", {"usd": rng.random(), "output_tokens": rng.randrange(900)}),
            (1, "usage.recorded", {"usd": rng.random(), "key": f"k{n // 60}"}),
            (
                2 * reviews,
                "review.decided",
                {"action": action, "decision": "approve", "reviewer": "x"},
            ),
            (1, "checkpoint.taken", {"checkpoint": f"c{n}"}),
            (1, "check.done", {"suite": "golden", "passed": rng.random() > 0.2}),
            (reviews, "run.resumed", {"reviewer": "x"}),
            (0.5, "run.finished", {"outcome": "delivered"}),
            (0.5, "verdict.given", {"wrong": run.endswith(("1", "4", "7"))}),
        ]
        [(_, kind, fields)] = rng.choices(choices, [weight for weight, _, _ in choices])
        yield {"id": f"{seed}-{n}", "type": kind, "fleet": rng.choice(fleets), "run": run, **fields}
