"""The virtual room as PortAudio would show it on Windows or macOS, going by PortAudio's source.

Put this folder on PYTHONPATH, and set PRETEND_SYSTEM. The sound still passes through the real PortAudio.
PRETEND_LOST_BLOCKS, such as `100:110`, makes every input lose those blocks with no flag, as WASAPI does.
"""

import os
import sys
from types import SimpleNamespace

sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120 - the entry is this exact string
_self = sys.modules.pop("sounddevice")
import sounddevice as _real  # noqa: E402

sys.modules["sounddevice"] = _self
PortAudioError, CoreAudioSettings = _real.PortAudioError, SimpleNamespace

SPEAKERS, INPUTS = "Lautsprecher (Gerät für Studio 4i4)", "Analogue 1 - 4 (Gerät für Studio 4i4)"
_SYSTEMS = {
    "windows": [
        ("MME", "Microsoft Sound Mapper - Input", 2, 0, 44_100),
        ("MME", INPUTS[:31], 4, 0, 44_100),
        ("MME", SPEAKERS[:31], 0, 2, 44_100),
        ("Windows DirectSound", INPUTS, 4, 0, 44_100),
        ("Windows DirectSound", SPEAKERS, 0, 2, 44_100),
        ("Windows WASAPI", INPUTS, 4, 0, 48_000),
        ("Windows WASAPI", SPEAKERS, 0, 2, 48_000),
        ("Windows WDM-KS", "Analogue 1 - 4 (wc4800_8212)", 4, 0, 44_100),
    ],
    "macos": [("Core Audio", "Studio 4i4", 4, 2, 48_000)],
}
_KEYS = ("hostapi", "name", "max_input_channels", "max_output_channels", "default_samplerate")
_DEVICES = [dict(zip(_KEYS, row, strict=True)) for row in _SYSTEMS[os.environ["PRETEND_SYSTEM"]]]
_LOST = range(*map(int, os.environ.get("PRETEND_LOST_BLOCKS", "0:0").split(":")))


def query_devices():
    return [device | {"index": index} for index, device in enumerate(_DEVICES)]


def query_hostapis(name):
    return {"name": name}


def _opener(stream, stands_for, lost):
    def open_stream(device, samplerate, extra_settings, callback, **options):
        device, blocks = _DEVICES[device], iter(range(sys.maxsize))
        flags = vars(extra_settings) if extra_settings else {}
        strict = flags.get("change_device_parameters") and flags.get("fail_if_conversion_required")
        if samplerate != device["default_samplerate"] and (strict or "WASAPI" in device["hostapi"]):
            raise PortAudioError("Error opening the stream: Invalid sample rate", -9997)

        def with_no_flags(data, frames, time, _):
            if next(blocks) not in lost:
                callback(data, frames, time, _real.CallbackFlags())

        return stream(device=stands_for, samplerate=samplerate, callback=with_no_flags, **options)

    return open_stream


RawInputStream = _opener(_real.RawInputStream, "interface", _LOST)
RawOutputStream = _opener(_real.RawOutputStream, "speaker", ())
