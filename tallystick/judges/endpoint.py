"""The endpoint that the user named, and a client library that talks to it and to nothing else."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from ipaddress import ip_address
from typing import Any, Literal
from urllib.parse import urlsplit

from tallystick.ledger.errors import UsageError

Api = Literal["openai", "anthropic"]

_CLIENTS = {"openai": "AsyncOpenAI", "anthropic": "AsyncAnthropic"}
_NO_KEY = "none"


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    api: Api
    key_variable: str | None = None

    @staticmethod
    def named(url: str, api: Api | None, key_variable: str | None) -> "Endpoint":
        try:
            parts = urlsplit(url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or parts.username or parts.query or not url.isprintable():
            raise UsageError(
                "--endpoint takes a URL with no password or query, such as http://localhost:8080/v1"
            )
        api = api or ("anthropic" if parts.hostname == "api.anthropic.com" else "openai")
        # A maker's key goes unasked only to that maker.
        if key_variable is None and (parts.scheme, parts.hostname) == ("https", f"api.{api}.com"):
            key_variable = f"{api.upper()}_API_KEY"
        if key_variable is not None and not os.environ.get(key_variable, "").strip():
            raise UsageError(f"the variable {key_variable} holds no key")
        url = url.rstrip("/")
        return Endpoint(url.removesuffix("/v1") if api == "anthropic" else url, api, key_variable)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def open(self) -> tuple[Any, Any]:
        """The library, and a client of it that neither retries nor times out by itself."""
        key = os.environ[self.key_variable].strip() if self.key_variable else _NO_KEY
        with _without_variables(f"{self.api.upper()}_"):
            try:
                library = import_module(self.api)
            except ImportError:
                raise UsageError(
                    "a model as a judge needs the extra: pip install 'tallystick[judges]'"
                ) from None
            # A redirect, or a proxy in front of a local server, would take the run elsewhere.
            http = library.DefaultAsyncHttpxClient(
                follow_redirects=False, trust_env=not self.is_local
            )
            client = getattr(library, _CLIENTS[self.api])
            return library, client(
                base_url=self.url, api_key=key, max_retries=0, timeout=None, http_client=http
            )


@contextmanager
def _without_variables(prefix: str) -> Iterator[None]:
    """The libraries would send an organisation, tokens and headers from the environment."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefix)}
    try:
        yield
    finally:
        os.environ.update(hidden)
