"""The list and the level meters of `harness devices`."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from harness.io.audio import to_db
from harness.io.terminal import console, say
from harness.rig.attached.devices import WASAPI, Device, Route, list_devices, session_line
from harness.rig.attached.streams import Input
from harness.rig.display import REFRESH_S, Display, describe_level


def survey(name: str, host_api: str | None, seconds: float | None) -> None:
    """List the devices that match `name` and `host_api`, and then meter their inputs for `seconds`."""
    devices = list_devices()
    shown = [device for device in devices if device.fits(name, host_api)]
    if devices and not shown:
        host_apis = ", ".join(sorted({device.host_api for device in devices}))
        say(f"No sound device fits. `harness devices` alone lists them all. The host APIs are: {host_apis}.")
        return
    if not shown:
        say("No sound device was found. Plug it in and switch it on.")
        return
    for device in (device for device in shown if device.held_by):
        say(f"# Busy: {device.held_by} holds the {device.kind} {session_line(device, 1, devices)}.")
    shown = _each_once([device for device in shown if not device.held_by])
    outputs = [device for device in shown if device.kind == "output"]
    routes = _name_channels([device for device in shown if device.kind == "input"])
    say("# Outputs: paste one of these lines into the session." if outputs else "# No outputs.")
    for device in outputs:
        say(f"loudspeaker: {session_line(device, 1, devices)}  # {_about(device)}")
    say("\n# Inputs: paste those that you want, and rename them.\nrecorders:" if routes else "# No inputs.")
    for route in routes:
        for recorder, channel in route.channels.items():
            say(f"  {recorder}: {session_line(route.device, channel, devices)}  # {_about(route.device)}")
    if seconds is None:
        seconds = math.inf if console.is_terminal else 0
    if routes and seconds:
        _show_levels(routes, seconds)


def _each_once(devices: list[Device]) -> list[Device]:
    """Windows lists a device under up to four host APIs, which cannot all be opened at once."""
    host_apis = {device.host_api for device in devices}
    if WASAPI not in host_apis or len(host_apis) == 1:
        return devices
    say(f"# These are WASAPI's devices. --host-api shows those of {', '.join(sorted(host_apis - {WASAPI}))}.")
    return [device for device in devices if device.host_api == WASAPI]


def _name_channels(inputs: Sequence[Device]) -> list[Route]:
    routes = []
    for number, device in enumerate(inputs, 1):
        channels = range(1, device.channels_to_open(1) + 1)
        routes.append(Route(device, device.sample_rate, {f"mic{number}-{c}": c for c in channels}))
    return routes


def _about(device: Device) -> str:
    return f"{device.host_api}, {device.sample_rate} Hz, channels: {device.channels}"


def _show_levels(routes: Sequence[Route], seconds: float) -> None:
    inputs = []
    with ExitStack() as streams:
        with suppress(KeyboardInterrupt), Display() as display:
            for route in routes:
                inputs.append(streams.enter_context(closing(Input(route))))
                inputs[-1].process.wait_for("callbacks")
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                readings = [reading for each in inputs for reading in each.readings()]
                display.show_levels("\nTap a microphone to see which it is. Ctrl-C ends this.", readings)
                time.sleep(REFRESH_S)
        say("\n# Highest levels:")
        for each in inputs:
            for reading in each.readings():
                highest = describe_level(to_db(each.meters[reading.recorder].highest))
                say(f"#   {reading.recorder}: {reading.problem or highest}")
