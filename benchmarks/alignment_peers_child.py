"""Run by alignment_peers.py in the peers' venv. Prints each tool's offset and CPU time for each recording."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import audalign
from audio_offset_finder.audio_offset_finder import find_offset_between_files


def offset_finder(playback: str, recording: str) -> float:
    return float(find_offset_between_files(recording, playback)["time_offset"])


def correlation(playback: str, recording: str) -> float:
    recognizer = audalign.CorrelationRecognizer()
    recognizer.config.multiprocessing = False
    shifts_s = audalign.align_files(playback, recording, recognizer=recognizer)
    return float(shifts_s[Path(playback).name] - shifts_s[Path(recording).name])


def recognize(playback: str, recording: str) -> float:
    """This is audalign's fastest call. It compares the files once, and `align_files` does so twice."""
    recognizer = audalign.CorrelationRecognizer()
    recognizer.config.multiprocessing = False
    found = audalign.recognize(playback, recording, recognizer=recognizer)
    return float(found["match_info"][Path(recording).name]["offset_seconds"][0])


def timed(tool: Callable[[str, str], float], playback: str, recording: str) -> tuple[float, float]:
    started_s = sum(os.times()[:4])
    return tool(playback, recording), sum(os.times()[:4]) - started_s


if __name__ == "__main__":
    playback, *recordings = sys.argv[1:]
    tools = {
        "audio-offset-finder": offset_finder,
        "audalign, align_files": correlation,
        "audalign, recognize": recognize,
    }
    for tool in tools.values():
        tool(playback, recordings[0])
    found = [{name: timed(tool, playback, path) for name, tool in tools.items()} for path in recordings]
    print("\n" + json.dumps(found))
