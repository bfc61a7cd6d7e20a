"""Speech to text: its speed and memory beside CTranslate2, its delays, and long audio."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tables import print_heading, print_row

from measuring import Measured, measure
from speech import RATE, SENTENCES, events_in, noises, silence, spoken, text_of, words_of, write_wav

TESTS = Path(__file__).parent.parent


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        self.recording = arguments.data / "media/speech_60s.wav"
        self.environment = os.environ | {"GST_PLUGIN_PATH": str(arguments.build / "elements")}

    def transcriber(self, model: str, *properties: str) -> str:
        vad = self.arguments.data / "models/silero_vad.onnx"
        element = f"sluicetranscribe model={self.arguments.models / model} vad={vad} {' '.join(properties)}"
        return f"{element} ! sluicepublish ! fakesink"

    def launch(self, line: str) -> tuple[Measured, float, float]:
        """Also gives the times at which the process began and ended."""
        start = time.monotonic()
        return measure(["gst-launch-1.0", "-q", *line.split()], self.environment, 1), start, time.monotonic()

    def from_file(
        self, path: Path, model: str, *properties: str, streams: int = 1
    ) -> tuple[Measured, float, float]:
        return self.launch(
            f"filesrc location={path} ! wavparse ! {self.transcriber(model, *properties)} " * streams
        )

    def speed(self) -> None:
        converted = self.folder / "converted"
        convert = [self.arguments.peer / "ct2-transformers-converter", "--output_dir", converted, "--model"]
        subprocess.run(
            [*convert, self.arguments.models / "whisper-base", "--copy_files", "tokenizer.json"], check=True
        )
        peer = [
            self.arguments.peer / "python",
            TESTS / "benchmarks/speech_peer.py",
            converted,
            self.recording,
        ]
        print_heading(
            "Whisper-base, greedy, on 60 s of speech; medians. Sluice's figures are of the whole process. "
            "The peer's time leaves out Python's start and loading, and its memory what its imports take.",
            ["Precision", "Engine", "Seconds", "MB", "Words", "First text, s"],
        )
        for own, theirs in (("f32", "float32"), ("int8", "int8")):
            self.from_file(self.recording, "whisper-base", f"precision={own}")
            rows: dict[str, list[list[float]]] = {}
            for _ in range(self.arguments.rounds):
                run, start, end = self.from_file(self.recording, "whisper-base", f"precision={own}")
                words = words_of(text_of(events_in(map(json.loads, run.lines))))
                rows.setdefault("Sluice", []).append(
                    [end - start, run.megabytes, len(words), run.arrivals[0] - start]
                )
                for mode in ("sequential", "batched"):
                    said = json.loads(
                        subprocess.run([*peer, theirs, mode], stdout=subprocess.PIPE, check=True).stdout
                    )
                    figures = [said["seconds"], said["megabytes"], len(words_of(said["text"])), np.nan]
                    rows.setdefault(f"CTranslate2, {mode}", []).append(figures)
            for engine, runs in rows.items():
                print_row([own, engine, *(f"{value:.3g}" for value in np.median(runs, axis=0))])

    def streams(self) -> None:
        print_heading(
            "Whisper-base in f32, with the same 60 s in each stream.", ["Streams", "Times real time", "MB"]
        )
        for count in (1, 2, 4, 8):
            # The first run compiles the batches.
            run, start, end = [
                self.from_file(self.recording, "whisper-base", streams=count) for _ in range(2)
            ][1]
            print_row([count, f"{60 * count / (end - start):.0f}", f"{run.megabytes:.0f}"])

    def live(self) -> None:
        sentences = [spoken(*sentence) for sentence in SENTENCES[:3]] * 3
        ends = np.cumsum([len(one) / RATE + 2 for one in sentences])
        ends -= [(len(one) - np.flatnonzero(np.abs(one) > 0.01)[-1]) / RATE for one in sentences]
        sound = write_wav(
            self.folder / "live.wav", *(part for one in sentences for part in (silence(2), one))
        )
        seconds = ends[-1] + 3
        self.from_file(sound, "whisper-tiny")
        # The live sources pace the mixer and the camera.
        run, _, _ = self.launch(
            f"audiotestsrc is-live=true wave=silence samplesperbuffer=320 num-buffers={int(seconds * 50)} "
            f"! audiomixer name=mix ! audio/x-raw,rate={RATE},channels=1 "
            f"! {self.transcriber('whisper-tiny')} filesrc location={sound} ! wavparse ! mix. "
            f"videotestsrc is-live=true pattern=ball num-buffers={int(seconds * 25)} "
            "! video/x-raw,format=I420,width=1280,height=720,framerate=25/1 "
            f"! sluicedetect model={self.arguments.data}/models/yolox_nano_416.onnx "
            "! sluicepublish ! fakesink"
        )
        records = [(json.loads(line), at) for line, at in zip(run.lines, run.arrivals, strict=True)]
        origin = min(at - record["pts"] for record, at in records)
        finals = [(event, at - origin) for record, at in records for event in events_in([record])]
        delays = [max(at for event, at in finals if event["start"] < end) - end for end in ends]
        frames = [record["inferred"] for record, _ in records if "inferred" in record]
        partials = events_in((record for record, _ in records), "partial-transcript")
        print_heading(
            f"Whisper-tiny on {len(ends)} live sentences, beside YOLOX-nano on 720p at 25 frames a second.",
            ["Median delay, s", "Longest, s", "Partial texts", "Frames inferred"],
        )
        print_row(
            [
                f"{statistics.median(delays):.2f}",
                f"{max(delays):.2f}",
                len(partials),
                f"{sum(frames)}/{len(frames)}",
            ]
        )

    def long(self) -> None:
        print_heading("Whisper-tiny in f32.", ["Audio", "Seconds", "MB", "Words"])
        quiet = write_wav(self.folder / "noise.wav", noises(600))
        cases = {"10 min of silence and noise": quiet}
        for minutes in (5, 60):
            path = cases[f"{minutes} min of speech"] = self.folder / f"{minutes}.wav"
            loop = ["-stream_loop", str(minutes - 1), "-i", self.recording, path]
            subprocess.run(["ffmpeg", "-v", "error", *loop], check=True)
        self.from_file(self.recording, "whisper-tiny")
        for name, path in cases.items():
            run, start, end = self.from_file(path, "whisper-tiny")
            words = words_of(text_of(events_in(map(json.loads, run.lines))))
            print_row([name, f"{end - start:.1f}", f"{run.megabytes:.0f}", len(words)])

    def interruptions(self) -> None:
        print_heading(
            "Whisper-base, interrupted 12 times while it works.", ["By", "Median, ms", "Longest, ms"]
        )
        script = ["/usr/bin/python3", str(TESTS / "elements/inference/interrupt_speech.py")]
        for how in ("flush", "stop"):
            delays = [f"{0.05 * step:.2f}" for step in range(1, 13)]
            command = [*script, self.arguments.models / "whisper-base", self.recording, how, *delays]
            took = json.loads(subprocess.check_output(command, env=self.environment))["seconds"]
            print_row([how, f"{1000 * statistics.median(took):.0f}", f"{1000 * max(took):.0f}"])


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part for part in (Bench.speed, Bench.streams, Bench.live, Bench.long, Bench.interruptions)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--data", type=Path, default=os.environ.get("SLUICE_TEST_DATA", ".cache/test-data"))
    parser.add_argument("--rounds", type=int, default=5)
    for name in ("build", "models", "peer"):
        parser.add_argument(f"--{name}", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts:
            PARTS[part](Bench(arguments, Path(folder)))
            print()


if __name__ == "__main__":
    main()
