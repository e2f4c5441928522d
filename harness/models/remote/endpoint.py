"""POSTs to a model's URL within its rate, budget and timeout, with retries.

Servers and HTTP libraries quote requests in their errors, so messages give a status or an error's type, and
never its text.
"""

import asyncio
import ipaddress
import logging
import socket
import ssl
import time
import weakref
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from threading import Event, Lock, Thread
from typing import Any

import httpx

from harness.errors import Incomplete, InputError
from harness.models.secrets import VARIABLE, expand, require_clear_login
from harness.models.spec import ModelSpec

FIRST_BACKOFF_S = 0.5
MAX_BACKOFF_S = 30
MAX_RETRY_AFTER_S = 600
MAX_REPLY_BYTES = 1_000_000
GZIP = 16 + zlib.MAX_WBITS
# Shorter values, such as a language in a header, also occur in honest labels, so they are not hidden.
MIN_SECRET_CHARACTERS = 8
CURES = {
    3: "Redirects are not followed, as they could carry a secret elsewhere. Put the final address in `url`.",
    4: "Check `url`, `headers`, `upload_field` and the secrets in the environment.",
}

NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
CAUSES: dict[type, str] = {
    socket.gaierror: "its host name is unknown",
    ConnectionRefusedError: "nothing listens there",
}
OWN_HEADERS = ("Content-Type", "Content-Length", "Transfer-Encoding")
"""These describe the body, so they are written for each request."""

# Below WARNING, these log each URL with its query, and each reply's headers.
for library in ("httpx", "httpcore"):
    logging.getLogger(library).setLevel(logging.WARNING)


class Cancelled(Exception):
    """The request was not sent, because another one failed."""


class BudgetSpent(Exception):
    """The request was not sent, because the command has reached `max_queries`."""


class Endpoint:
    """Safe to call from `concurrency` threads at once."""

    def __init__(self, spec: ModelSpec) -> None:
        assert spec.url
        self.spec = spec
        self.cancel = Event()
        self._url = expand(spec.url)
        headers = {name: expand(value) for name, value in spec.headers.items()}
        for name, value in headers.items():
            if not (name + value).isascii() or not (name + value).isprintable():
                raise InputError(f"The header {name} holds a line break or a character that HTTP forbids.")
        try:
            require_clear_login(self._url)
            url = httpx.URL(self._url)
        except (httpx.InvalidURL, ValueError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(
                f"{spec.name} is not an address. It needs the form https://host/path, with any "
                "/, ? or # in a password percent-encoded."
            )
        typed = " ".join([spec.url, *spec.headers.values()])
        variables = [expand(match[0]) for match in VARIABLE.finditer(typed)]
        sent = [*variables, *" ".join(headers.values()).split(), url.password, *url.params.values()]
        self._secrets = [value for value in sent if len(value) >= MIN_SECRET_CHARACTERS]
        limits = httpx.Limits(max_connections=spec.concurrency, max_keepalive_connections=spec.concurrency)
        # Given a transport, httpx ignores the proxies that the environment names.
        direct = httpx.AsyncHTTPTransport(limits=limits) if _is_this_machine(url.host) else None
        self._client = httpx.AsyncClient(headers=headers, timeout=None, limits=limits, transport=direct)
        self._client.headers["Accept-Encoding"] = "gzip"
        # A form's own type names its boundary, so a type that the user gives can only be the file's.
        given_type = self._client.headers.get("Content-Type", "")
        is_form = spec.upload_field and given_type.lower().startswith("multipart/")
        self._file_type = "audio/wav" if is_form or not given_type else given_type
        for name in OWN_HEADERS:
            self._client.headers.pop(name, None)
        # httpx times each read alone, so a server could keep a request open for ever. An event loop can
        # cancel the whole request at its deadline.
        self._loop = asyncio.new_event_loop()
        Thread(target=_serve, args=[self._loop, self._client], daemon=True).start()
        weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop).atexit = False
        self._turn = Lock()
        self._paused_until_s = 0.0

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def post(self, wav: bytes) -> bytes:
        """The body of a successful reply."""
        for attempt in range(self.spec.retries + 1):
            self._wait_for_turn()
            pause_s = min(FIRST_BACKOFF_S * 2**attempt, MAX_BACKOFF_S)
            try:
                response, body = asyncio.run_coroutine_threadsafe(self._send(wav), self._loop).result()
            except (httpx.HTTPError, OSError, zlib.error) as error:
                failure = self._passing_failure(error)
            else:
                if response.is_success:
                    return body
                status = response.status_code
                failure = f"status {status} {httpx.codes.get_reason_phrase(status)}".strip()
                if status not in (408, 429) and not response.is_server_error:
                    raise Incomplete(f"{self.spec.name} answered {failure}. {CURES.get(status // 100, '')}")
                asked_s = _retry_after_s(response.headers.get("Retry-After", ""))
                if asked_s > MAX_RETRY_AFTER_S:
                    raise Incomplete(f"{self.spec.name} asks for a pause of {asked_s / 60:.0f} minutes.")
                pause_s = max(pause_s, asked_s)
            # All threads pause, so that a server in trouble gets time to recover.
            with self._turn:
                self._paused_until_s = max(self._paused_until_s, time.monotonic() + pause_s)
        tries = "once" if not self.spec.retries else f"{self.spec.retries + 1} times in a row"
        raise Incomplete(f"A query to {self.spec.name} failed {tries} ({failure}).")

    def _passing_failure(self, error: BaseException) -> str:
        """What to call a failure that another try may cure. Any other is raised as `InputError`."""
        name = self.spec.name
        for cause in _causes(error):
            if isinstance(cause, ssl.SSLCertVerificationError):
                # After a comma, OpenSSL quotes the host, which may have come from a secret.
                raise InputError(
                    f"The certificate of {name} is not trusted ({cause.verify_message.partition(',')[0]}). "
                    "If a private authority signed it, or it signed itself, set SSL_CERT_FILE to a PEM file "
                    "with that certificate."
                ) from None
            if isinstance(cause, ssl.SSLError) and cause.reason in NOT_TLS:
                raise InputError(f"{name} does not speak TLS. Check its port, or write http://.") from None
            if type(cause) in CAUSES:
                return f"{type(error).__name__}: {CAUSES[type(cause)]}"
        return type(error).__name__

    def _wait_for_turn(self) -> None:
        usage = self.spec.usage
        while not self.cancel.is_set():
            with self._turn:
                if usage.sent == self.spec.max_queries:
                    raise BudgetSpent
                now_s = time.monotonic()
                wait_s = max(usage.next_start_s, self._paused_until_s) - now_s
                if wait_s <= 0:
                    usage.sent += 1
                    usage.next_start_s = now_s + (1 / self.spec.max_rate if self.spec.max_rate else 0)
                    return
            self.cancel.wait(wait_s)
        raise Cancelled

    async def _send(self, wav: bytes) -> tuple[httpx.Response, bytes]:
        upload: dict[str, Any] = {"content": wav, "headers": {"Content-Type": self._file_type}}
        if self.spec.upload_field:
            upload = {"files": {self.spec.upload_field: ("clip.wav", wav, self._file_type)}}
        body = b""
        async with (
            asyncio.timeout(self.spec.timeout_s),
            self._client.stream("POST", self._url, **upload) as response,
        ):
            async for chunk in response.aiter_raw():
                body = self._within_limit(body + chunk)
        # httpx would unpack any number of layers, to any size. We unpack the one that we asked for.
        if response.is_success and "gzip" in response.headers.get("Content-Encoding", "").lower():
            body = self._within_limit(zlib.decompressobj(GZIP).decompress(body, MAX_REPLY_BYTES + 1))
        return response, body

    def _within_limit(self, body: bytes) -> bytes:
        if len(body) > MAX_REPLY_BYTES:
            raise Incomplete(f"A reply of {self.spec.name} is over {MAX_REPLY_BYTES:,} bytes.")
        return body


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = (
            error.exceptions[0]
            if isinstance(error, BaseExceptionGroup)
            else error.__cause__ or error.__context__
        )


def _serve(loop: asyncio.AbstractEventLoop, client: httpx.AsyncClient) -> None:
    loop.run_forever()
    loop.run_until_complete(client.aclose())
    loop.close()


def _is_this_machine(host: str) -> bool:
    """Whether a host stands for a loopback address, however it is spelled."""
    if host.rstrip(".").endswith(".localhost"):
        return True
    try:
        addresses = [
            ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host.rstrip("."), None)
        ]
    except (OSError, ValueError):
        return False
    addresses = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
    return any(address.is_loopback or address.is_unspecified for address in addresses)


def _retry_after_s(header: str) -> float:
    """Retry-After is a number of seconds or a date."""
    try:
        return float(header)
    except ValueError:
        try:
            moment = parsedate_to_datetime(header)
        except ValueError:
            return 0.0
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
