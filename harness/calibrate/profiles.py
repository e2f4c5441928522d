"""A calibration's folder: for each recorder a profile, an impulse response and a plot."""

from dataclasses import dataclass
from pathlib import Path

from harness.acoustics.locate import find_sweeps
from harness.acoustics.measure import MeterReading, measure
from harness.acoustics.plot import plot_measurement
from harness.acoustics.profile import Measured, Profile, load_profile, write_profile
from harness.acoustics.sweep import Sweeps
from harness.errors import InputError
from harness.io.audio import Audio, write_wav


@dataclass(frozen=True)
class ProfileFolder:
    path: Path
    sweeps: Sweeps
    condition: str | None
    meters: dict[str, MeterReading]

    def profile_path(self, recorder: str) -> Path:
        return self.path / f"{recorder}.yaml"

    def earlier(self, recorder: str) -> Measured | None:
        """The measurements in the profile to be replaced, which must be a calibration of this condition."""
        path = self.profile_path(recorder)
        if not path.exists():
            return None
        refusal = f"{path} would be overwritten, and is not this calibration's. Move it, or change --out."
        try:
            measured = load_profile(path).measured
        except InputError as error:
            raise InputError(f"{refusal}\n{error}") from None
        if not measured or measured.condition != self.condition:
            raise InputError(refusal)
        return measured

    def analyse(
        self, recorder: str, recording: Path, channel: int | None = None, handed_over_s: float | None = None
    ) -> Profile:
        """Measure a recording and store the result.

        `handed_over_s` is the time in the recording at which the playback was sent out. Neither it nor a
        meter reading can be recovered from the sound, so both are kept when the same recording is measured
        again.
        """
        excerpt = find_sweeps(recording, self.sweeps, channel)
        meter, earlier, digest = self.meters.get(recorder), self.earlier(recorder), excerpt.audio.digest
        if earlier and earlier.recording_digest == digest:
            handed_over_s = earlier.handed_over_s if handed_over_s is None else handed_over_s
            if not meter and earlier.meter_db_spl:
                meter = MeterReading(earlier.meter_db_spl, earlier.meter_weighting or "A")
        found = measure(excerpt, self.sweeps, recorder, meter)

        response = self.path / f"{recorder}.response.wav"
        origin = {"condition": self.condition, "recording_digest": digest, "handed_over_s": handed_over_s}
        latency_s = None if handed_over_s is None else round(found.impulse.offset_s - handed_over_s, 5)
        profile = found.profile.model_copy(
            update={
                "description": f"`{recorder}` with its loudspeaker and room, measured from {recording.name}.",
                "impulse_response": response,
                "latency_s": latency_s,
                "measured": found.measured.model_copy(update=origin),
            }
        )
        write_wav(response, Audio(found.response.samples, found.response.sample_rate))
        write_profile(self.profile_path(recorder), profile)
        plot_measurement(self.path / f"{recorder}.png", found)
        return profile
