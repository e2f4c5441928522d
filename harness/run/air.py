"""Tells a recording from a copy of the playback by its sound, so a converted copy is found too."""

from harness.align.result import FoundTake

MIN_SNR_DB = 50.0
MAX_COLOURING_DB = 0.2
MAX_DRIFT_PPM = 2.0


def is_playback_itself(found: FoundTake) -> bool:
    """Whether a take is as it was played: with silent pauses, a flat response and the playback's own clock.

    A copy, a converted copy and a digital loopback have all three. No one of them would do, since a noise
    gate silences the pauses, and a microphone on the loudspeaker's interface shares its clock.
    """
    return (
        found.snr_db >= MIN_SNR_DB
        and max(map(abs, found.response_db)) <= MAX_COLOURING_DB
        and abs(found.drift_ppm) <= MAX_DRIFT_PPM
    )
