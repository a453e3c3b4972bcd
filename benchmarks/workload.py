"""The events of every write benchmark: about 500 bytes each, from 200 interleaved runs.

Only the standard library is used, because the peers' environment imports this too.
"""

import random
import uuid

RUNS = 200
_VOCABULARY = """
    def return self import value result index config request handler parse build cache table
    record stream window buffer update filter column schema module class assert expected
"""
_WORDS = _VOCABULARY.split()


def events(count, seed=0):
    """Three tool calls, a tenth of them failing, to each report of usage."""
    rng = random.Random(seed)
    for n in range(count):
        run = f"run-{n % RUNS}"
        head = {"id": str(uuid.UUID(int=rng.getrandbits(128))), "fleet": "bench", "run": run}
        if n < RUNS and seed == 0:
            yield head | {"type": "run.started", "agent": f"agent-{n % 5}", "task": _prose(rng, 50)}
        elif rng.random() < 0.25:
            yield head | {
                "type": "usage.recorded",
                "model": "model-large",
                "input_tokens": round(rng.lognormvariate(7, 0.5)),
                "output_tokens": round(rng.lognormvariate(5.5, 0.5)),
                "cache_read_tokens": rng.randrange(20_000),
                "usd": round(rng.lognormvariate(-4.5, 0.5), 6),
            }
        else:
            yield head | {"type": "action.done", **call(rng)}


def call(rng):
    path = f"src/{rng.choice(_WORDS)}/{rng.choice(_WORDS)}.py"
    call = rng.choice(
        [
            {"tool": "read_file", "args": {"path": path}},
            {"tool": "edit_file", "args": {"path": path, "new": _prose(rng, 5)}, "paths": [path]},
            {"tool": "bash", "args": {"command": f"grep -rn {rng.choice(_WORDS)} {path}"}},
        ]
    )
    seconds = round(rng.lognormvariate(0, 0.7), 3)
    return call | {"ok": rng.random() > 0.1, "seconds": seconds, "output": _prose(rng, 54)}


def _prose(rng, words):
    return " ".join(rng.choices(_WORDS, k=words))
