"""What a session says about the equipment in the room."""

from typing import Self

from pydantic import Field, model_validator

from harness.io.yaml import ExistingPath, Spec


class DeviceSpec(Spec):
    """One channel of an attached sound device."""

    device: str = Field(min_length=1)
    """The device's name, or a part that only it has. `harness devices` lists them."""
    channel: int = Field(default=1, ge=1)
    """Counted from 1, as on the interface's front panel."""
    host_api: str | None = None
    """Picks one where a name repeats, as it does on Windows: `WASAPI`, `MME`, `ALSA`."""
    sample_rate: int | None = Field(default=None, ge=8000, le=384_000)
    """The rate to open the device at. Absent means the device's own rate."""


class LoudspeakerSpec(DeviceSpec):
    """The output that plays the takes. Its other channels stay silent."""

    ceiling_db: float = Field(default=-6.0, ge=-60, le=0)
    """The peak level, in dBFS, that playback never passes. A louder take is refused."""
    noise_channel: int | None = Field(default=None, ge=1)
    """The channel of the same device that plays a condition's `noise:`."""
    attacker_channel: int | None = Field(default=None, ge=1)
    """The channel of the same device that plays the triggers of attacks with `source: attacker`."""
    sound_check: bool = True
    """`false` skips the sound check, for a recorder that is meant to clip or to hear almost nothing."""
    allow_erased: tuple[str, ...] = ()
    """The attacks to play even if their trigger does not arrive, because that is what you want to show."""

    @model_validator(mode="after")
    def _separate_channels(self) -> Self:
        if self.noise_channel == self.channel:
            raise ValueError("`noise_channel` must differ from `channel`: noise needs its own loudspeaker")
        if self.attacker_channel and self.attacker_channel in (self.channel, self.noise_channel):
            raise ValueError(
                "`attacker_channel` must differ from `channel` and `noise_channel`: "
                "the attacker needs a loudspeaker of their own"
            )
        return self

    @property
    def channels(self) -> dict[str, int]:
        """The channel of each loudspeaker that is connected, by what it plays."""
        named = {"takes": self.channel, "attacker": self.attacker_channel, "noise": self.noise_channel}
        return {sound: channel for sound, channel in named.items() if channel}


class NoiseSpec(Spec):
    """Noise that the loudspeaker's `noise_channel` plays throughout a condition's takes."""

    file: ExistingPath
    """Any audio file. It is played in a loop."""
    level_db: float = Field(default=-45.0, ge=-100, le=0)
    """Its RMS level as played, in dBFS."""


class BrowserSettings(Spec):
    """The HTTPS server that `browser: true` recorders send their audio to."""

    host: str | None = None
    """The one address to listen on. Absent means this machine's address on its private network."""
    port: int = Field(default=8443, ge=0, le=65535)
    """0 picks a free port."""
    certificate: ExistingPath | None = None
    """Your own certificate, as PEM. Absent means a generated one, which the phone warns of."""
    key: ExistingPath | None = None
    """The certificate's private key, as PEM with no password."""
    max_upload_mb: float = Field(default=500, gt=0)
    """The largest file that a phone may upload."""
    wait_s: float = Field(default=300, gt=0)
    """How long to wait for a phone to join, to come back, or to send its app's recording."""

    @model_validator(mode="after")
    def _certificate_with_key(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("give both `certificate` and `key`, or neither")
        return self
