"""A private PulseAudio with a loudspeaker and microphones, for real PortAudio with no sound card.

| Device        | Is                                                            |
|---------------|---------------------------------------------------------------|
| `speaker`     | a stereo output                                               |
| `headphones`  | an output that nothing hears                                  |
| `mic_48`, ... | mono inputs at 48, 44.1 and 16 kHz that hear the left channel |
| `pair`        | a stereo input that hears both channels apart                 |
| `interface`   | eight inputs that hear the left channel                       |
"""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

MICROPHONES = {"mic_48": 48_000, "mic_44": 44_100, "mic_16": 16_000}
SIDES = "front-left,front-right"
EIGHT = f"{SIDES},rear-left,rear-right,front-center,lfe,side-left,side-right"
SOURCES = {
    **{
        name: f"rate={rate} channel_map=mono master_channel_map=front-left"
        for name, rate in MICROPHONES.items()
    },
    "pair": f"channel_map={SIDES} master_channel_map={SIDES}",
    "interface": f"channels=8 channel_map={EIGHT} master_channel_map={','.join(['front-left'] * 8)} remix=no",
}


class VirtualRoom:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_COOKIE": f"{folder}/cookie",
            "PULSE_CLIENTCONFIG": f"{folder}/client.conf",
            "ALSA_CONFIG_PATH": f"{folder}/asound.conf",
        }
        self._configure()
        homes = dict.fromkeys(
            ["HOME", "XDG_CONFIG_HOME", "PULSE_RUNTIME_PATH", "PULSE_STATE_PATH"], str(folder)
        )
        options = "--daemonize=no --use-pid-file=no --exit-idle-time=-1 --disable-shm --realtime=no"
        with (folder / "log").open("w") as log:
            self.server = subprocess.Popen(
                ["pulseaudio", "-n", "-F", folder / "room.pa", *options.split(), "--high-priority=no"],
                env=os.environ | self.environment | homes | {"PULSE_CONFIG": f"{folder}/daemon.conf"},
                stdout=log,
                stderr=log,
            )

    def pactl(self, *arguments):
        command = ["pactl", *map(str, arguments)]
        environment = os.environ | self.environment
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout

    def unplug(self, name):
        modules = self.pactl("list", "short", "modules").splitlines()
        self.pactl("unload-module", next(line.split()[0] for line in modules if f"_name={name} " in line))

    def plug_in(self, name):
        self.pactl("load-module", *_source(name).split())

    def add_processing(self, *, gain_control=False, noise_suppression=False, echo_cancellation=False):
        """Add the input `processed`, which is `mic_48` through WebRTC, and the output `call`."""
        switches = f"digital_gain_control={gain_control:d} noise_suppression={noise_suppression:d}"
        # The canceller locks up if its loudspeaker and its microphone share a thread, so `air` lies between.
        self.pactl(
            "load-module", "module-null-sink", "sink_name=air", "rate=48000", "channels=1", "norewinds=1"
        )
        self.pactl(
            "load-module", "module-loopback", "source=mic_48", "sink=air", "latency_msec=100", "adjust_time=0"
        )
        self.pactl(
            *(
                "load-module",
                "module-echo-cancel",
                "aec_method=webrtc",
                f"aec_args='analog_gain_control=0 {switches}'",
                "rate=48000",
            ),
            *("source_name=processed", "source_master=air.monitor", "sink_name=call", "adjust_time=0"),
            f"sink_master={'speaker' if echo_cancellation else 'headphones'}",
        )
        with (self.folder / "asound.conf").open("a") as file:
            file.write(f"\n{_pcm('processed', 'capture')}\n{_pcm('call', 'playback')}")

    @contextmanager
    def playing(self, path):
        """Another program plays a mono file on the left channel."""
        command = ["paplay", "--device=speaker", "--channel-map=front-left", "--no-remix", path]
        with subprocess.Popen(command, env=os.environ | self.environment) as player:
            try:
                yield
            finally:
                player.kill()

    def wait_until_ready(self):
        while not (self.folder / "socket").exists():
            assert self.server.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.02)
        # A stream on the default source would follow the default elsewhere when it is unplugged.
        self.pactl("set-default-source", "headphones.monitor")

    def _configure(self):
        (self.folder / "client.conf").write_text("autospawn = no\nenable-shm = no\n")
        # With rescue, an unplugged microphone's stream would silently move to another.
        (self.folder / "daemon.conf").write_text("rescue-streams = no\nresample-method = speex-float-5\n")
        directions = {"speaker": "playback", "headphones": "playback"} | dict.fromkeys(SOURCES, "capture")
        # PortAudio 19.6 aborts unless at least one PCM fails to open.
        pcms = ["pcm.unusable { type empty }", *(_pcm(*device) for device in directions.items())]
        (self.folder / "asound.conf").write_text("\n".join(pcms))
        # With rewinds, an idle sink works in blocks of 2 s and streams start late.
        sink = "module-null-sink sink_name={} rate=48000 channels=2 format=float32le norewinds=1"
        modules = [sink.format("speaker"), sink.format("headphones"), *map(_source, SOURCES)]
        # Last, so that a server that answers has all its devices.
        modules.append(
            f"module-native-protocol-unix socket={self.folder}/socket auth-cookie={self.folder}/cookie"
        )
        (self.folder / "room.pa").write_text("".join(f"load-module {module}\n" for module in modules))


def _pcm(name, direction):
    return f'pcm.{name} {{ type asym; {direction}.pcm {{ type pulse; device "{name}" }} }}'


def _source(name):
    channels = "channels=1 " if name in MICROPHONES else ""
    return f"module-remap-source source_name={name} master=speaker.monitor {channels}{SOURCES[name]}"


@contextmanager
def virtual_room():
    # Not pytest's folder: the path of a Unix socket holds at most 107 bytes.
    with tempfile.TemporaryDirectory(prefix="room") as folder:
        room = VirtualRoom(Path(folder))
        try:
            room.wait_until_ready()
            yield room
        finally:
            room.server.kill()
            room.server.wait()
