"""A budget that calls in flight cannot overrun: each reserves the most that it could cost."""

import asyncio
from dataclasses import dataclass, field

from tallystick.judges.judge import Cost

_ROUNDING = 1e-10


@dataclass(slots=True)
class Budget:
    limit: float
    spent: float = 0.0
    _held: list[float] = field(default_factory=list)
    _settled: asyncio.Event = field(default_factory=asyncio.Event)

    async def reserve(self, usd: float) -> bool:
        """Waits for calls in flight to leave room. False if there is none even without them."""
        while self.spent + sum(self._held) + usd > self.limit + _ROUNDING:
            if not self._held:
                return False
            self._settled.clear()
            await self._settled.wait()
        self._held.append(usd)
        return True

    def settle(self, reserved: float, cost: Cost) -> None:
        """A call whose cost is not known is charged all that it reserved."""
        self._held.remove(reserved)
        self.spent += reserved if cost.pricing == "unknown" else cost.usd or 0
        self._settled.set()
