"""A judge that is a model, behind an OpenAI-compatible or an Anthropic endpoint."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tallystick.judges.endpoint import Endpoint
from tallystick.judges.judge import (
    UNKNOWN_COST,
    Answer,
    Cost,
    JudgeError,
    JudgeUnavailableError,
    answer_in,
    number,
)
from tallystick.judges.prompt import INSTRUCTIONS, REPLY, run_prompt
from tallystick.ledger.times import now
from tallystick.streams.prices import Metered, Prices

_BUSY = (429, 503, 529)
_NEVER_ANSWERS = (401, 402, 403, 404, 405)
_NEVER_SENT = ("ConnectError", "ProxyError")
_MISSHAPEN = (AttributeError, IndexError, KeyError, TypeError, ValueError)
"""The libraries do not validate a response, so a body of another shape fails where it is read."""
_FRAMING_TOKENS = 1000
"""More than a chat template and the prompt's tags add."""


class Reply(NamedTuple):
    text: str
    ending: str | None
    """Why it stopped, unless the model had said all that it meant to."""


@dataclass(slots=True)
class ModelJudge:
    endpoint: Endpoint
    model: str
    max_characters: int
    max_tokens: int
    prices: Prices = field(default_factory=Prices)
    usd_a_call: float | None = None
    """Stands in for the price of the tokens."""
    rubric: str = ""
    """The user's own account of what is wrong."""
    _library: Any = None
    _client: Any = None

    def __post_init__(self) -> None:
        self._library, self._client = self.endpoint.open()

    @property
    def _instructions(self) -> str:
        return "\n".join(filter(None, [INSTRUCTIONS, self.rubric, REPLY]))

    def question(self, fleet: str, run: str, material: dict[str, Any]) -> str:
        return run_prompt(material, self.max_characters)

    def most_usd(self, question: str | None) -> float | None:
        """No tokeniser makes more than one token of a byte."""
        size = 4 * self.max_characters if question is None else len(question.encode())
        size += len(self._instructions.encode()) + _FRAMING_TOKENS
        return self._price(Metered(input=size, output=self.max_tokens)).usd

    def unanswered_cost(self) -> Cost:
        return self._price(None)

    async def ask(self, question: str) -> Answer:
        is_openai = self.endpoint.api == "openai"
        response, cost = None, self.unanswered_cost()
        try:
            response = await (self._complete(question) if is_openai else self._message(question))
            with suppress(*_MISSHAPEN):
                cost = self._price((_openai_usage if is_openai else _anthropic_usage)(response))
            text, ending = (_openai_reply if is_openai else _anthropic_reply)(response)
        except self._library.APIStatusError as error:
            return self._refusal(error)
        except self._library.APIConnectionError as error:
            why = f"{self.endpoint.url}: {error.__cause__ or error}"
            if type(error.__cause__).__name__ in _NEVER_SENT:
                raise JudgeUnavailableError(why) from None
            return Answer(None, why, cost)
        except (self._library.APIError, *_MISSHAPEN):
            return Answer(None, f"the response is not of the {self.endpoint.api} protocol", cost)
        if ending in ("length", "max_tokens"):
            return Answer(None, "the reply was cut short; raise --max-tokens", cost)
        if ending:
            return Answer(None, f"the model gave no answer ({ending})", cost)
        return answer_in(text, cost)

    async def _complete(self, question: str) -> Any:
        # OpenAI's newer models refuse `max_tokens`, and some other servers ignore its successor.
        is_makers = self.endpoint.host.endswith((".openai.com", ".azure.com"))
        return await self._client.chat.completions.create(
            model=self.model,
            messages=[
                {"role": "system", "content": self._instructions},
                {"role": "user", "content": question},
            ],
            **{"max_completion_tokens" if is_makers else "max_tokens": self.max_tokens},
        )

    async def _message(self, question: str) -> Any:
        return await self._client.messages.create(
            model=self.model,
            system=self._instructions,
            messages=[{"role": "user", "content": question}],
            max_tokens=self.max_tokens,
        )

    def _refusal(self, error: Any) -> Answer:
        said = error.response.text
        if self.endpoint.key_variable:
            said = said.replace(self._client.api_key, "...")
        said = " ".join(said.split())[:300]
        why = f"{self.endpoint.url} answered {error.status_code}: {said}".removesuffix(": ")
        if error.status_code in _BUSY:
            wait = error.response.headers.get("retry-after", "")
            raise JudgeUnavailableError(why, int(wait) if wait.isdecimal() else 0)
        if error.status_code in _NEVER_ANSWERS or error.status_code < 400:
            raise JudgeError(why)
        # A gateway may give up on a model that goes on working, and is paid.
        return Answer(None, why, self.unanswered_cost() if error.status_code > 500 else Cost())

    def _price(self, usage: Metered | None) -> Cost:
        if self.usd_a_call is not None:
            return Cost(self.usd_a_call, "estimated" if self.usd_a_call else None)
        usd = None if usage is None else self.prices.estimate(self.model, usage, now())
        return UNKNOWN_COST if usd is None else Cost(round(usd, 9), "estimated")

    async def close(self) -> None:
        await self._client.close()


def _tokens(count: object) -> int:
    if (tokens := number(count, 1e9)) is None:
        raise ValueError(count)
    return int(tokens)


def _openai_usage(response: Any) -> Metered:
    usage = response.usage
    prompt = _tokens(usage.prompt_tokens)
    cached = min(prompt, _tokens(getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0))
    return Metered(prompt - cached, _tokens(usage.completion_tokens), cached)


def _anthropic_usage(response: Any) -> Metered:
    usage = response.usage
    cached = (usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0)
    read, written = map(_tokens, cached)
    return Metered(_tokens(usage.input_tokens), _tokens(usage.output_tokens), read, written)


def _openai_reply(response: Any) -> Reply:
    choice = response.choices[0]
    ending = None if choice.finish_reason in (None, "stop", "eos") else choice.finish_reason
    return Reply("".join([choice.message.content or ""]), choice.message.refusal or ending)


def _anthropic_reply(response: Any) -> Reply:
    text = "".join(block.text for block in response.content if block.type == "text")
    return Reply(text, None if response.stop_reason in (None, "end_turn") else response.stop_reason)
