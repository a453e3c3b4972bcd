"""Who sold a model call, and which entry of genai-prices holds its list price."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_LOCAL = re.compile(r"ollama(_chat)?|lm[_-]?studio|(hosted_)?vllm|sglang|llama[._-]?cpp|llamafile")
_GATEWAYS = frozenset({"litellm", "litellm_proxy", "portkey", "helicone", "openai-api", "models"})
_SPELLINGS = {
    "azure_ai": "azure",
    "azureai": "azure",
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "azure-openai": "azure",
    "azure_openai": "azure",
    "az.ai.inference": "azure",
    "az.ai.openai": "azure",
    "fireworks_ai": "fireworks",
    "fireworks-ai": "fireworks",
    "gcp.gen_ai": "google",
    "grok": "x-ai",
    "x_ai": "x-ai",
    "z-ai": "zai",
}
_BEDROCK = re.compile(r"(^|\.)(anthropic|amazon|meta|mistral)\.")
# Open weights cost what each host asks. These models cost about the same wherever they are resold.
_CLOSED = re.compile(r"claude|gemini|grok|chatgpt|codex|gpt-(?!oss)|o\d")


class Listing(NamedTuple):
    model: "ModelInfo"
    is_sellers_own: bool
    """False if the seller lists no price and the maker's stands in, without its modifiers."""


def model_name(written: str) -> str:
    """Portkey writes `@provider/model`. Cloudflare's `@cf/` and `@hf/` are part of the name."""
    is_routed = "/" in written and not written.startswith(("@cf/", "@hf/"))
    return written.removeprefix("@") if is_routed else written


def is_local(model: str, seller: str | None) -> bool:
    """Whether it ran on the user's own machine. Ollama's `cloud` tags do not."""
    first = _route(model, seller)[0]
    return bool(_LOCAL.fullmatch(first)) and not model.endswith(("-cloud", ":cloud"))


@lru_cache(maxsize=1024)
def listing(model: str, seller: str | None = None) -> Listing | None:
    """`seller` is the provider that a log names apart from the model."""
    route = _route(model, seller)
    name, provider = route[-1], _provider(route[0]) if len(route) > 1 else None
    if route[0] == "huggingface" and len(route) > 2:
        provider = _provider(f"huggingface_{route[1]}")
    if provider and (found := _sold_by(provider, route[1:])):
        return found
    if seller and _CLOSED.match(name):
        # Frameworks also put their own name where the provider's belongs.
        return listing(model)
    # Any server that speaks OpenAI's protocol is addressed as `openai/`.
    if provider and provider.id == "openai" and len(route) > 2:
        return listing("/".join(route[1:]))
    if _BEDROCK.search(name) and (aws := _provider("aws")):
        return _sold_by(aws, [name])
    nearest = _provider(route[-2]) if len(route) > 1 else None
    is_resold = _CLOSED.match(name) and (nearest is None or nearest.id in ("openai", "anthropic"))
    if len(route) > 1 and not is_resold:
        return _sold_by(_provider("fireworks"), route) if route[0] == "accounts" else None
    return _sold_by(_maker(name), [name])


def _route(model: str, seller: str | None) -> list[str]:
    """The parts of the name, from the seller on."""
    route = model_name(model.lower()).split("/")
    # A client library reports its own maker as the provider, whichever server it talks to.
    if seller and seller.lower() not in ("openai", "anthropic"):
        named = seller.lower()
        if _LOCAL.fullmatch(named) or _provider(named):
            route.insert(0, named)
    while len(route) > 1 and route[0] in _GATEWAYS:
        del route[0]
    return route


def _provider(name: str) -> "Provider | None":
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    return find_provider_by_id(get_snapshot().providers, _SPELLINGS.get(name, name))


def _maker(name: str) -> "Provider | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(name, None, None)
    except LookupError:
        return None


def _sold_by(provider: "Provider | None", route: list[str]) -> Listing | None:
    """A region or an API's name may stand before the model, and a seller may want the maker's."""
    from genai_prices.data_snapshot import get_snapshot

    if provider is None:
        return None
    names = ["/".join(route[start:]) for start in range(len(route))]
    names += [m.id for m in provider.models if m.id.lower().endswith(f"/{route[-1]}")][:1]
    names += [f"{provider.id}/{names[0]}", f"accounts/{provider.id}/models/{route[-1]}"]
    for name in names:
        if found := provider.find_model(name, all_providers=get_snapshot().providers):
            return Listing(found, any(found is model for model in provider.models))
    return None
