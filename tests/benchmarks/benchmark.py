"""Measures Sluice and prints a Markdown table. Use a machine that is doing nothing else."""

import argparse
from pathlib import Path

from changes import measure_changes
from compare_models import compare_models
from measure_pipeline import measure_pipeline
from quantize import measure_quantize
from streams import measure_chain, measure_streams
from voices import measure_voices


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    modes = parser.add_subparsers(
        required=True, metavar="{models,quantize,pipeline,streams,chain,changes,voices}"
    )

    models = modes.add_parser(
        "models", help="time of one inference, beside ONNX Runtime and OpenVINO, or LiteRT"
    )
    models.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    models.add_argument(
        "--threads", type=positive, action="append", help="may be repeated (default: 1 and 2)"
    )
    models.add_argument("--rounds", type=positive, default=5)
    models.add_argument("--seconds", type=float, default=2, help="for each engine in each round")
    models.add_argument("--shape", action="append", default=[], metavar="NAME=1x3x320x320")
    models.add_argument(
        "--precision", choices=["f32", "bf16", "int8"], default="f32", help="for int8, give quantised files"
    )
    models.add_argument("--avx2", action="store_true", help="hold every engine to AVX2")
    models.add_argument("--all-peers", action="store_true", help="also ncnn and MNN, in f32")
    models.add_argument("--plot", type=Path, metavar="FILE.svg")
    models.set_defaults(measure=compare_models)

    quantize = modes.add_parser("quantize", help="speed and agreement of what `sluice quantize` makes")
    quantize.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    quantize.add_argument("--calibrate", type=Path, required=True, metavar="VIDEO")
    quantize.add_argument("--video", type=Path, action="append", default=[], help="to compare detectors on")
    quantize.add_argument("--rounds", type=positive, default=3)
    quantize.add_argument("--seconds", type=float, default=0.5, help="for each file in each round")
    quantize.set_defaults(measure=measure_quantize, streams=1)

    pipeline = modes.add_parser("pipeline", help="frame rate, peak memory and time to the first record")
    pipeline.add_argument("model", type=Path, metavar="MODEL")
    pipeline.add_argument("videos", type=Path, nargs="+", metavar="VIDEO")
    pipeline.add_argument("--rounds", type=positive, default=3)
    pipeline.add_argument("--streams", type=positive, action="append", help="may be repeated (default: 1)")
    pipeline.add_argument("--frames", type=positive, help="of each stream (default: all)")
    pipeline.add_argument("--baseline", action="store_true", help="beside OpenVINO; for YOLOX and YOLO11")
    pipeline.set_defaults(measure=measure_pipeline)

    streams = modes.add_parser("streams", help="steady frame rate and memory of one stream and of many")
    streams.add_argument("model", type=Path, metavar="MODEL")
    streams.add_argument("video", type=Path, metavar="VIDEO")
    streams.add_argument("--streams", type=positive, default=16)
    streams.add_argument("--batch-size", type=positive, default=1)
    streams.add_argument("--frames", type=positive, default=960, help="of all streams together")
    streams.add_argument("--rounds", type=positive, default=3)
    streams.set_defaults(measure=measure_streams)

    chain = modes.add_parser("chain", help="time of several models in one pipeline, and of each alone")
    chain.add_argument("video", type=Path, metavar="VIDEO")
    chain.add_argument("stages", nargs="+", metavar="TASK:MODEL", help="detect, classify, segment or infer")
    chain.add_argument("--frames", type=positive, default=200)
    chain.add_argument("--rounds", type=positive, default=3)
    chain.set_defaults(measure=measure_chain)

    changes = modes.add_parser("changes", help="change-aware inference beside dense, in whole pipelines")
    changes.add_argument("--model", type=Path, action="append", required=True, help="may be repeated")
    changes.add_argument("videos", type=Path, nargs="*", metavar="VIDEO")
    changes.add_argument("--scenes", type=Path, metavar="people.mp4", help="also the scenes made from it")
    changes.add_argument("--tolerance", default="auto")
    changes.add_argument("--streams", type=positive, default=1, help="copies of the video at once")
    changes.add_argument("--rounds", type=positive, default=1)
    changes.set_defaults(measure=measure_changes)

    voices = modes.add_parser("voices", help="delay and CPU time of many audio streams in real time")
    voices.add_argument("model", type=Path, metavar="MODEL")
    voices.add_argument("recording", type=Path, metavar="FILE.wav")
    voices.add_argument("--streams", type=positive, action="append", help="may be repeated (default: 200)")
    voices.add_argument("--seconds", type=positive, default=30)
    voices.add_argument("--buffer", type=positive, default=20, metavar="MILLISECONDS")
    voices.add_argument("--device", default="cpu")
    voices.set_defaults(measure=measure_voices)

    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
