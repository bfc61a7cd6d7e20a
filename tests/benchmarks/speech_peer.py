"""Transcribes with CTranslate2, through faster-whisper, and prints JSON. Runs in the peer's environment.

speech_peer.py CONVERTED_MODEL FILE.wav float32|int8 sequential|batched
"""

import json
import os
import resource
import sys
import time
import wave

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel


def main() -> None:
    folder, path, precision, mode = sys.argv[1:]
    with wave.open(path) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2").astype(np.float32) / 32768
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model = WhisperModel(folder, compute_type=precision, cpu_threads=len(os.sched_getaffinity(0)))
    start = time.monotonic()
    # Its fastest greedy settings: no second try, no earlier text, and no run to detect the language.
    options = {"language": "en", "beam_size": 1, "temperature": 0, "condition_on_previous_text": False}
    runner = BatchedInferencePipeline(model) if mode == "batched" else model
    segments = list(runner.transcribe(samples, without_timestamps=False, **options)[0])
    seconds = time.monotonic() - start
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6
    print(json.dumps({"seconds": seconds, "megabytes": megabytes, "text": "".join(s.text for s in segments)}))


if __name__ == "__main__":
    main()
