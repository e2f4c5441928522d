"""The HTTPS server for phones. It serves only its own page, and acts only under a phone's token."""

import asyncio
import functools
import re
import secrets
import shutil
import ssl
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path, PurePosixPath

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from harness.errors import InputError
from harness.io.audio import unreadable
from harness.io.storage import file_digest
from harness.io.terminal import say, warn
from harness.rig.browser.address import choose_address, interface_addresses
from harness.rig.browser.certificate import generated_context, own_context
from harness.rig.browser.phone import UPLOADED, Phone
from harness.rig.browser.protocol import Refused, Report, Sender
from harness.rig.specs import BrowserSettings

PAGE = {file.name: file for file in files("harness.rig.browser").joinpath("page").iterdir()}
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
MAX_REPORT_BYTES = 2**20
MAX_SETTINGS_BYTES = 2**13
MAX_UPLOADS = 200
SPARE_DISK_BYTES = 100e6  # an upload must leave room for the take that is being recorded
UPLOAD_STALL_S = 30
EVERY_INTERFACE = ("0.0.0.0", "::")

PHONE = web.RequestKey("phone", Phone)
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
Examine = Callable[[Path], str]


@dataclass(frozen=True)
class Site:
    host: str
    port: int
    fingerprint: str | None
    """Of the certificate, if it is generated."""

    @property
    def origin(self) -> str:
        return f"https://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


@contextmanager
def serve(
    phones: Sequence[Phone], settings: BrowserSettings, last_port: int = 0, examine: Examine | None = None
) -> Iterator[Site]:
    """Listen on another thread. If the settings leave the port open, `last_port` is tried first."""
    host = settings.host or choose_address(interface_addresses())
    shown = choose_address(interface_addresses()) if host in EVERY_INTERFACE else host
    if settings.certificate and settings.key:
        context, fingerprint = own_context(settings.certificate, settings.key), None
    else:
        context, fingerprint = generated_context(shown)
    application = _Routes(phones, settings, examine).application()
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
    with _event_loop() as run:
        run(runner.setup())
        try:
            run(_listen(runner, host, [settings.port or last_port, settings.port], context))
            yield Site(shown, runner.addresses[0][1], fingerprint)
        finally:
            run(runner.cleanup())


@contextmanager
def _event_loop() -> Iterator[Callable[[Coroutine], object]]:
    """Runs coroutines on another thread, since the caller's may have a loop already, as in a notebook."""
    with closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


async def _listen(runner: web.AppRunner, host: str, ports: Sequence[int], context: ssl.SSLContext) -> None:
    """Listen on the first of `ports` that is free."""
    for port in ports:
        try:
            return await web.TCPSite(runner, host, port, ssl_context=context).start()
        except OSError as error:
            reason = error.strerror
    raise InputError(
        f"Cannot listen for phones on {host}, port {port}: {reason}. "
        "Choose another `host` or `port` under `browser:`."
    )


class _Routes:
    def __init__(self, phones: Sequence[Phone], settings: BrowserSettings, examine: Examine | None) -> None:
        self.phones, self.examine = phones, examine
        self.max_upload_mb, self.wait_s = settings.max_upload_mb, settings.wait_s
        self._warn_once = functools.cache(warn)  # a page may repeat a refused request every second

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self.admit], client_max_size=MAX_REPORT_BYTES)
        application.on_response_prepare.append(_add_headers)
        application.router.add_get("/{token}/about", self.about)
        application.router.add_post("/{token}/settings", self.settings)
        application.router.add_post("/{token}/report", self.report)
        application.router.add_post("/{token}/app", self.app)
        application.router.add_post("/{token}/upload", self.upload)
        application.router.add_get("/{token}/{file:[^/]*}", self.page)
        application.router.add_get("/{token}", self.add_slash)
        return application

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/style.css":
            return _file("style.css")  # which the page for a wrong link needs too
        token = request.match_info.get("token", "").encode(errors="replace")
        phone = next((p for p in self.phones if secrets.compare_digest(p.token.encode(), token)), None)
        if phone is None:
            return _file("wrong-link.html", web.HTTPForbidden.status_code)
        request[PHONE] = phone
        try:
            return await handler(request)
        except ValidationError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        except Refused as error:
            self._warn_once(f"A page on the link of `{phone.name}` was refused: {error}")
            raise web.HTTPBadRequest(text=str(error)) from error
        except (ConnectionError, TimeoutError) as error:
            raise web.HTTPRequestTimeout(text="The connection dropped. Send it again.") from error
        except OSError as error:
            text = f"The computer cannot store it: {error.strerror}."
            raise web.HTTPInsufficientStorage(text=text) from error

    async def add_slash(self, request: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{request[PHONE].token}/")

    async def page(self, request: web.Request) -> web.Response:
        name = request.match_info["file"] or "index.html"
        return _file(name) if name in PAGE else _file("wrong-link.html", web.HTTPNotFound.status_code)

    async def about(self, request: web.Request) -> web.Response:
        limits = {"max_upload_mb": self.max_upload_mb, "wait_s": self.wait_s}
        return web.json_response({"name": request[PHONE].name, "takes_files": bool(self.examine)} | limits)

    async def settings(self, request: web.Request) -> web.Response:
        if len(body := await request.read()) > MAX_SETTINGS_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_SETTINGS_BYTES, len(body))
        phone = request[PHONE]
        phone.describe(sender := _sender(request), TypeAdapter(dict).validate_json(body))
        for other in self.phones:
            if other is not phone and other.link.device == sender.device:
                warn(f"`{phone.name}` and `{other.name}` are open on one phone, so their rows will be alike.")
        return web.json_response({})

    async def report(self, request: web.Request) -> web.Response:
        report = Report.model_validate(dict(request.query))
        return web.json_response(request[PHONE].receive(report, await request.read()).model_dump())

    async def app(self, request: web.Request) -> web.Response:
        request[PHONE].use_app(_sender(request))
        return web.json_response({})

    async def upload(self, request: web.Request) -> web.Response:
        phone, sender = request[PHONE], _sender(request)
        phone.link.check(sender)
        self._check_size(request.content_length or 0)
        if len(phone.uploads) + phone.uploading >= MAX_UPLOADS:
            raise web.HTTPTooManyRequests(text=f"One run takes at most {MAX_UPLOADS} files from a phone.")
        phone.folder.mkdir(parents=True, exist_ok=True)
        partial = phone.folder / f".upload-{secrets.token_hex(6)}"
        phone.uploading += 1
        try:
            await self._download(request, partial)
            if fault := await asyncio.to_thread(unreadable, partial):
                raise web.HTTPUnsupportedMediaType(text=f"It {fault}.")
            phone.accept_file(sender)
            stored = await asyncio.to_thread(_keep, partial, request.query.get("name", ""))
            holds = await asyncio.to_thread(self.examine, stored) if self.examine else ""
            say(f"`{phone.name}` sent {stored.name}. {holds}")
            phone.uploads.append(stored)
        finally:
            partial.unlink(missing_ok=True)
            phone.expect()
            phone.uploading -= 1
        return web.json_response({"stored": stored.name, "holds": holds})

    async def _download(self, request: web.Request, path: Path) -> None:
        with path.open("xb") as file:
            while chunk := await asyncio.wait_for(request.content.readany(), UPLOAD_STALL_S):
                self._check_size(file.tell() + len(chunk))  # a request need not state its length
                if shutil.disk_usage(path.parent).free < SPARE_DISK_BYTES:
                    raise web.HTTPInsufficientStorage(text="The computer's disk is almost full.")
                file.write(chunk)

    def _check_size(self, size: int) -> None:
        if size > (limit := int(self.max_upload_mb * 1e6)):
            text = f"The file is larger than the limit of {self.max_upload_mb:g} MB (`max_upload_mb`)."
            raise web.HTTPRequestEntityTooLarge(limit, size, text=text)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _file(name: str, status: int = 200) -> web.Response:
    content_type = CONTENT_TYPES[PurePosixPath(name).suffix]
    return web.Response(text=PAGE[name].read_text(encoding="utf-8"), content_type=content_type, status=status)


def _sender(request: web.Request) -> Sender:
    return Sender.model_validate(dict(request.query))


def _keep(partial: Path, given_name: str) -> Path:
    """Name an upload after its content, so that it replaces no other and is stored once if sent twice."""
    given = PurePosixPath(given_name)
    stem = re.sub(r"[^A-Za-z0-9]+", "-", given.stem).strip("-")[:40]
    suffix = given.suffix.lower() if re.fullmatch(r"\.[A-Za-z0-9]{1,5}", given.suffix) else ""
    stored = partial.with_name(f"{UPLOADED}{stem}-{file_digest(partial)}{suffix}")
    if not stored.exists():
        partial.rename(stored)
    return stored
