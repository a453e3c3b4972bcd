"""A first agent. Run it, then approve its refund from another terminal: `tallystick inbox`."""

from pathlib import Path

import tallystick


def read_file(path: str) -> str:
    return Path(path).read_text()


def refund(order: int, usd: float) -> str:
    return f"refunded {usd} USD on order {order}"


with tallystick.Ledger() as ledger, ledger.run(agent="support", task="Refund order 1042") as run:
    # `read_file` is among the shipped tools, as low. Nobody has listed `refund`, so it waits.
    run.call(read_file, {"path": __file__})
    run.usage("scripted", input_tokens=900, output_tokens=40, usd=0.002)
    receipt = run.call(
        refund,
        {"order": 1042, "usd": 30},
        reason="The parcel arrived broken.",
        undo="Charge the card again.",
    )
    print(receipt)
