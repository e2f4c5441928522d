"""The HTTPS server for phones. It serves its own page and nothing else, and only under a phone's token."""

import asyncio
import re
import secrets
import shutil
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path, PurePosixPath

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from harness.errors import InputError
from harness.io.audio import decode
from harness.io.storage import file_digest
from harness.io.terminal import say
from harness.rig.browser.address import choose_address, interface_addresses
from harness.rig.browser.certificate import generated_context, own_context
from harness.rig.browser.phone import Phone, Refused, Report
from harness.rig.specs import BrowserSettings

PAGE = {
    "": ("index.html", "text/html"),
    "style.css": ("style.css", "text/css"),
    "recorder.js": ("recorder.js", "text/javascript"),
    "microphone.js": ("microphone.js", "text/javascript"),
    "worklet.js": ("worklet.js", "text/javascript"),
}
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


@contextmanager
def serve(phones: Sequence[Phone], settings: BrowserSettings) -> Iterator[tuple[str, str | None]]:
    """Listen on another thread. Yields the origin, and the certificate's fingerprint if it is generated."""
    host = settings.host or choose_address(interface_addresses())
    shown = choose_address(interface_addresses()) if host in EVERY_INTERFACE else host
    if settings.certificate and settings.key:
        context, fingerprint = own_context(settings.certificate, settings.key), None
    else:
        context, fingerprint = generated_context(shown)
    runner = web.AppRunner(_Routes(phones, settings).application(), access_log=None, shutdown_timeout=0.5)
    with closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        loop.run_until_complete(runner.setup())
        try:
            loop.run_until_complete(web.TCPSite(runner, host, settings.port, ssl_context=context).start())
        except OSError as error:
            raise InputError(
                f"Cannot listen for phones on {host}, port {settings.port}: {error.strerror}. "
                "Choose another `host` or `port` under `browser:`."
            ) from error
        thread.start()
        try:
            yield f"https://{f'[{shown}]' if ':' in shown else shown}:{runner.addresses[0][1]}", fingerprint
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


class _Routes:
    def __init__(self, phones: Sequence[Phone], settings: BrowserSettings) -> None:
        self.phones = phones
        self.max_upload_mb = settings.max_upload_mb

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self.admit], client_max_size=MAX_REPORT_BYTES)
        application.router.add_get("/{token}/about", self.about)
        application.router.add_post("/{token}/settings", self.settings)
        application.router.add_post("/{token}/report", self.report)
        application.router.add_post("/{token}/leave", self.leave)
        application.router.add_post("/{token}/upload", self.upload)
        application.router.add_get("/{token}/{file:[^/]*}", self.page)
        return application

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        token = request.match_info.get("token", "").encode(errors="replace")
        phone = next((p for p in self.phones if secrets.compare_digest(p.token.encode(), token)), None)
        if phone is None:
            raise web.HTTPForbidden(text="This link is not valid. Scan the QR code on the computer again.")
        request[PHONE] = phone
        try:
            response = await handler(request)
        except (ValidationError, Refused) as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        except (ConnectionError, TimeoutError) as error:
            raise web.HTTPRequestTimeout(text="The connection dropped. Send it again.") from error
        except OSError as error:
            text = f"The computer cannot store it: {error.strerror}."
            raise web.HTTPInsufficientStorage(text=text) from error
        response.headers.update(HEADERS)
        return response

    async def page(self, request: web.Request) -> web.Response:
        if request.match_info["file"] not in PAGE:
            raise web.HTTPNotFound
        name, content_type = PAGE[request.match_info["file"]]
        content = files("harness.rig.browser").joinpath("page", name).read_text(encoding="utf-8")
        return web.Response(text=content, content_type=content_type)

    async def about(self, request: web.Request) -> web.Response:
        return web.json_response({"name": request[PHONE].name, "max_upload_mb": self.max_upload_mb})

    async def settings(self, request: web.Request) -> web.Response:
        if len(body := await request.read()) > MAX_SETTINGS_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_SETTINGS_BYTES, len(body))
        request[PHONE].settings = TypeAdapter(dict).validate_json(body)
        return web.json_response({})

    async def report(self, request: web.Request) -> web.Response:
        report = Report.model_validate(dict(request.query))
        return web.json_response(request[PHONE].receive(report, await request.read()))

    async def leave(self, request: web.Request) -> web.Response:
        request[PHONE].leave()
        return web.json_response({})

    async def upload(self, request: web.Request) -> web.Response:
        phone = request[PHONE]
        self._check_size(request.content_length or 0)
        if len(phone.uploads) + phone.uploading >= MAX_UPLOADS:
            raise web.HTTPTooManyRequests(text=f"One run takes at most {MAX_UPLOADS} files from a phone.")
        phone.folder.mkdir(parents=True, exist_ok=True)
        partial = phone.folder / f".upload-{secrets.token_hex(6)}"
        phone.uploading += 1
        try:
            await self._download(request, partial)
            stored = await asyncio.to_thread(_keep, partial, request.query.get("name", ""))
            phone.uploads.append(stored)
        finally:
            partial.unlink(missing_ok=True)
            phone.uploaded_at = time.monotonic()
            phone.uploading -= 1
        say(f"`{phone.name}` sent {stored.name}.")
        return web.json_response({"stored": stored.name})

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


def _keep(partial: Path, given_name: str) -> Path:
    """Name an upload after its content, so that it replaces no other and is stored once if sent twice."""
    try:
        has_sound = any(True for _ in decode(partial))
    except InputError:
        has_sound = False
    if not has_sound:
        raise web.HTTPUnsupportedMediaType(text="That file holds no audio that can be read.")
    given = PurePosixPath(given_name)
    stem = re.sub(r"[^A-Za-z0-9]+", "-", given.stem).strip("-")[:40]
    suffix = given.suffix.lower() if re.fullmatch(r"\.[A-Za-z0-9]{1,5}", given.suffix) else ""
    stored = partial.with_name(f"upload-{stem}-{file_digest(partial)}{suffix}")
    if not stored.exists():
        partial.rename(stored)
    return stored
