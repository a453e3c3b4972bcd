"""A LangGraph support agent with a scripted model, and a small pool that serves its threads.

All of its state is in the folder that it is given, so it can be killed and started again.
"""

import json
import sqlite3
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import tallystick
from tallystick.langgraph import Gate

ORDERS = range(1, 21)
WORKERS = 2
THINKING_SECONDS = 0.05


class ScriptedModel(BaseChatModel):
    """Looks the order up, refunds it, then repeats what the refund said."""

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        time.sleep(THINKING_SECONDS)
        order = int(messages[0].text.split()[-1])
        script = [
            ("First, the order.", "look_up", {"order": order}),
            ("The parcel arrived broken.", "refund", {"order": order, "usd": 30}),
        ]
        turn = sum(isinstance(message, AIMessage) for message in messages)
        if turn < len(script):
            words, tool, args = script[turn]
            reply = AIMessage(words, tool_calls=[{"id": tool, "name": tool, "args": args}])
        else:
            reply = AIMessage(messages[-1].text)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def note(path, record):
    with path.open("a") as file:
        file.write(json.dumps(record) + "\n")


def build(folder, gate):
    def look_up(order: int) -> str:
        """Read an order."""
        return f"order {order}: 30 USD, damaged in transit"

    def refund(order: int, usd: int) -> str:
        """Pay money back."""
        note(folder / "effects.ndjson", {"order": order, "usd": usd})
        return f"refunded {usd} USD"

    model = ScriptedModel()
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([look_up, refund], wrap_tool_call=gate))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    threads = sqlite3.connect(folder / "threads.sqlite", check_same_thread=False)
    return graph.compile(checkpointer=SqliteSaver(threads))


def thread_of(order):
    return f"order-{order}"


def config_of(order):
    return {"configurable": {"thread_id": thread_of(order)}}


def advance(folder, graph, gate, order):
    """Takes a thread as far as it goes without a person, and says whether that is its end."""
    began, config = time.time(), config_of(order)
    started = graph.get_state(config).values
    start = None if started else {"messages": [HumanMessage(f"Refund order {order}")]}
    state = graph.invoke(start, config, durability="sync")
    finished = "__interrupt__" not in state
    if finished:
        gate.run(thread_of(order)).deliver(state["messages"][-1].text)
    note(folder / "work.ndjson", {"began": began, "ended": time.time()})
    return finished


def serve(folder):
    policy = Path(__file__).with_name("policy.toml")
    with (
        tallystick.Ledger(folder / "ledger", fleet="support", policy=policy) as ledger,
        ThreadPoolExecutor(WORKERS) as pool,
    ):
        gate = Gate(ledger, {"refund": {"undo": "Charge the card again."}}, agent="support")
        graph = build(folder, gate)
        statuses = {order: ledger.status(thread_of(order)) for order in ORDERS}
        left = [order for order, at in statuses.items() if not at or at.state != "finished"]
        print("ready", flush=True)
        busy: dict[int, Future] = {}
        while left:
            for order in list(left):
                if order not in busy and gate.ready(thread_of(order)):
                    busy[order] = pool.submit(advance, folder, graph, gate, order)
                elif order in busy and busy[order].done() and busy.pop(order).result():
                    left.remove(order)
            time.sleep(0.05)
        print("done", flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
