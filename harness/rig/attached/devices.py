"""Finding the devices that a session names. The system's default device is never used instead."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from harness.errors import Incomplete, InputError
from harness.rig.attached.busy import busy_cards, wait_for_release
from harness.rig.attached.process import WorkerProcess
from harness.rig.attached.worker import USUAL_RATE, is_alsa_plugin
from harness.rig.specs import DeviceSpec, LoudspeakerSpec

MME_NAME_LENGTH = 31
WASAPI = "Windows WASAPI"
WINDOWS_MIXER = ("MME", "Windows DirectSound")
"""The host APIs that Windows builds on WASAPI. They accept any rate, and resample to the device's."""


@dataclass(frozen=True)
class Device:
    name: str
    host_api: str
    kind: str  # input or output
    channels: int
    sample_rate: int
    duplex: bool = False
    """Whether it has both inputs and outputs."""
    held_by: str | None = None
    """The program that keeps it from being opened. Its channels and rate are then unknown, and given as 0."""

    @property
    def is_plugin(self) -> bool:
        return is_alsa_plugin(self.name, self.host_api, self.channels)

    @property
    def converts(self) -> bool:
        """Whether software stands before the hardware, and resamples without saying so."""
        return self.is_plugin or self.host_api in WINDOWS_MIXER

    def fits(self, name: str, host_api: str | None) -> bool:
        """Whether its name contains `name`, and its host API contains `host_api`."""
        api = (host_api or "").casefold()
        return name.casefold() in self.name.casefold() and api in self.host_api.casefold()

    def is_named(self, name: str) -> bool:
        known = name[:MME_NAME_LENGTH] if self.host_api == "MME" else name
        return known.casefold().strip() == self.name.casefold().strip()

    def channels_to_open(self, highest: int) -> int:
        """Open every channel. With fewer, the system mixes inputs down and copies an output to both sides."""
        return max(2, highest) if self.is_plugin else self.channels


@dataclass(frozen=True)
class Route:
    """One stream of a device. `channels` gives each recorder or sound on it a channel, counted from 1."""

    device: Device
    sample_rate: int
    channels: Mapping[str, int]
    spare: int = 0
    """Channels up to this one are opened even if unused, so that every take opens the device the same way."""

    @property
    def width(self) -> int:
        return self.device.channels_to_open(max([self.spare, *self.channels.values()]))

    @property
    def carried_rate(self) -> int:
        """The lowest rate that the sound is known to pass through."""
        mixed = self.device.host_api in WINDOWS_MIXER
        return min(self.sample_rate, self.device.sample_rate) if mixed else self.sample_rate

    def through(self, sound: str) -> "Route":
        """The same stream, with the takes sent to the loudspeaker that usually plays `sound`."""
        return Route(self.device, self.sample_rate, {"takes": self.channels[sound]}, self.width)

    def only(self, users: Collection[str]) -> "Route":
        channels = {user: channel for user, channel in self.channels.items() if user in users}
        return Route(self.device, self.sample_rate, channels, self.width)

    def job(self) -> dict[str, Any]:
        device = {"name": self.device.name, "host_api": self.device.host_api, "kind": self.device.kind}
        return {"device": device, "channels": self.width, "sample_rate": self.sample_rate}


def list_devices() -> list[Device]:
    """Every input and output, busy ones included."""
    busy = busy_cards()
    with closing(WorkerProcess({})) as process:
        if fault := process.wait_for("listed"):
            failure = InputError if "error" in process.status else Incomplete
            raise failure(f"The sound system cannot list its devices: {fault}.")
        devices = [Device(**device) for device in process.status["devices"]]
    # Look before and after, since a card may be taken or released while PortAudio makes its list.
    for card in (*busy, *busy_cards()):
        if not any(card.is_device(device.name, device.kind) for device in devices):
            devices.append(Device(card.name, "ALSA", card.kind, 0, 0, held_by=card.holder))
    return [_at_mixer_rate(device, devices) for device in devices]


def _at_mixer_rate(device: Device, devices: Sequence[Device]) -> Device:
    """MME and DirectSound report a rate that they accept, mostly 44.1 kHz. WASAPI knows the real one."""
    if device.host_api not in WINDOWS_MIXER:
        return device
    name = re.sub(r" #\d+$", "", device.name)
    twins = [twin for twin in devices if (twin.host_api, twin.kind) == (WASAPI, device.kind)]
    rates = [twin.sample_rate for twin in twins if twin.name.startswith(name)]
    return replace(device, sample_rate=min(rates, default=USUAL_RATE))


def check_devices(
    loudspeaker: LoudspeakerSpec, microphones: Mapping[str, DeviceSpec]
) -> tuple[Route, list[Route]]:
    """Find every device and channel, or raise `InputError`. No stream is started."""
    devices = list_devices()
    wanted = [(loudspeaker, "output"), *((spec, "input") for spec in microphones.values())]
    named = (
        device for spec, kind in wanted for device in matching(spec.device, spec.host_api, kind, devices)
    )
    if busy := {device for device in named if device.held_by}:
        for device in busy:
            wait_for_release(device.name, device.kind)
        devices = list_devices()
    output, inputs = route_loudspeaker(loudspeaker, devices), route_microphones(microphones, devices)
    for route in inputs:
        _check_one_clock(output, route)
    return output, inputs


def route_loudspeaker(spec: LoudspeakerSpec, devices: Sequence[Device]) -> Route:
    device = find_device("loudspeaker", spec, "output", devices)
    _check_channel("loudspeaker", device, max(spec.channels.values()))
    return Route(device, spec.sample_rate or device.sample_rate, spec.channels)


def route_microphones(specs: Mapping[str, DeviceSpec], devices: Sequence[Device]) -> list[Route]:
    """One route for each device, since most devices cannot be opened twice."""
    users: dict[Device, dict[str, DeviceSpec]] = {}
    for name, spec in specs.items():
        device = find_device(f"recorder `{name}`", spec, "input", devices)
        _check_channel(f"recorder `{name}`", device, spec.channel)
        users.setdefault(device, {})[name] = spec
    routes = []
    for device, shared in users.items():
        rates = {spec.sample_rate for spec in shared.values() if spec.sample_rate} or {device.sample_rate}
        if len(rates) > 1:
            raise InputError(
                f"The recorders {', '.join(shared)} share `{device.name}`, so they need one `sample_rate`."
            )
        routes.append(Route(device, rates.pop(), {name: spec.channel for name, spec in shared.items()}))
    return routes


def find_device(user: str, spec: DeviceSpec, kind: str, devices: Sequence[Device]) -> Device:
    """The one `kind` (input or output) among `devices` that `spec` names. Errors start with `user`."""
    found = matching(spec.device, spec.host_api, kind, devices)
    if len(found) == 1 and found[0].held_by:
        raise InputError(
            f"{user}: `{found[0].name}` is busy: {found[0].held_by} holds it. Close whatever uses it, "
            "such as a browser or the system's sound settings."
        )
    if len(found) == 1:
        return found[0]
    choices = "".join(
        f"\n  {session_line(device, spec.channel, devices)}"
        for device in found or devices
        if device.kind == kind
    )
    if found:
        raise InputError(f"{user}: `{spec.device}` fits {len(found)} {kind}s. Write one of these:{choices}")
    where = f" under {spec.host_api}" if spec.host_api else ""
    raise InputError(
        f"{user}: no {kind} is named `{spec.device}`{where}. Plug it in and switch it on. "
        f"The {kind}s now are:{choices or ' none.'}"
    )


def matching(name: str, host_api: str | None, kind: str, devices: Sequence[Device]) -> list[Device]:
    """The devices with exactly this name, or else those whose name holds it.

    Windows lists each device under several host APIs. Of those, WASAPI is taken, which does not resample.
    """
    candidates = [device for device in devices if device.kind == kind and device.fits("", host_api)]
    exact = [device for device in candidates if device.is_named(name)]
    found = exact or [device for device in candidates if device.fits(name, host_api)]
    return [device for device in found if device.host_api == WASAPI] or found


def session_line(device: Device, channel: int, devices: Sequence[Device]) -> str:
    """The shortest YAML that selects `device`. It avoids ALSA's card number, which changes on a replug."""
    lasting = re.sub(r" \(hw:\d+,\d+\)$", "", device.name)
    forms = [(lasting, None), (device.name, None), (device.name, device.host_api)]
    name, host_api = next((f for f in forms if matching(*f, device.kind, devices) == [device]), forms[-1])
    api = f", host_api: {json.dumps(host_api)}" if host_api else ""
    return f"{{device: {json.dumps(name, ensure_ascii=False)}{api}, channel: {channel}}}"


def _check_one_clock(output: Route, microphones: Route) -> None:
    """Core Audio has one rate for a whole device, so opening its inputs would switch its outputs too."""
    device, rates = output.device, {output.sample_rate, microphones.sample_rate}
    shared = device.host_api == "Core Audio" and device.duplex and device.name == microphones.device.name
    if shared and len(rates) > 1:
        raise InputError(
            f"The loudspeaker and {', '.join(microphones.channels)} share `{device.name}`, so they need one "
            f"rate. Give each `sample_rate: {max(rates)}`."
        )


def _check_channel(user: str, device: Device, channel: int) -> None:
    if channel > device.channels:
        raise InputError(
            f"{user}: `{device.name}` has no {device.kind} channel {channel}. "
            f"Choose from 1 to {device.channels}."
        )
