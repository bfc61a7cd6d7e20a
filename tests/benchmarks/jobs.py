"""Measures whole jobs: text beside RapidOCR, and landmarks beside MediaPipe. Prints Markdown tables."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tables import print_heading, print_row

from signs import character_errors, sign


def race(arguments: argparse.Namespace, job: str, entrants: list[str], pictures: list[Any]) -> dict[str, Any]:
    """Each one's results, with the median of its times. They take turns, each in a process of its own."""
    rounds: dict[str, list[Any]] = {who: [] for who in entrants}
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *pictures)
        for who in entrants * arguments.rounds:
            python = sys.executable if who == "sluice" else arguments.peer
            command = [
                python,
                Path(__file__).with_name("job_runner.py"),
                who,
                job,
                arguments.models,
                file.name,
            ]
            output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            rounds[who].append(json.loads(output.splitlines()[-1]))
    return {
        who: all_rounds[0] | {"seconds": statistics.median(one["seconds"] for one in all_rounds)}
        for who, all_rounds in rounds.items()
    }


def measure_text(arguments: argparse.Namespace) -> None:
    signs = [sign(arguments.seed + number) for number in range(arguments.count)]
    entrants = ["sluice", "rapidocr", "rapidocr-at-own-size"]
    raced = race(arguments, "text", entrants, [one.pixels for one in signs])
    characters = sum(len(line) for one in signs for line in one.lines)
    print_heading(
        f"{len(signs)} pictures with {characters} characters, one at a time.",
        ["Reader", "Character errors", "ms a picture", "Sluice's speed over it"],
    )
    for who, run in raced.items():
        errors = sum(
            character_errors(read, one.lines) for read, one in zip(run["results"], signs, strict=True)
        )
        ratio = run["seconds"] / raced["sluice"]["seconds"]
        print_row([who, f"{errors / characters:.2%}", f"{run['seconds'] * 1e3:.0f}", f"{ratio:.2f}"])


def distances(ours: list[Any], theirs: list[Any]) -> list[Any]:
    """For each of their subjects, its points' distances from those of our nearest, and whether they show."""
    found = []
    for subject in map(np.array, theirs if ours else []):
        apart = [np.linalg.norm(np.array(own)[:, :2] - subject[:, :2], axis=1) for own in ours]
        found.append(np.column_stack([min(apart, key=np.mean), subject[:, 2] >= 0.5]))
    return found


def measure_landmarks(arguments: argparse.Namespace) -> None:
    pictures = []
    for path in sorted(arguments.pictures.iterdir()):
        if (picture := cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) is not None:
            shrink = min(640 / max(picture.shape), 1)
            pictures.append(cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA))
    columns = ["Job", "Found by Sluice", "By MediaPipe", "Mean pixels apart", "Of points that show"]
    print_heading(
        f"{len(pictures)} pictures of up to 640 pixels, one at a time.",
        [*columns, "Median subject", "Sluice, ms", "MediaPipe, ms"],
    )
    for job in ("hands", "mesh", "pose"):
        ours, theirs = race(arguments, job, ["sluice", "mediapipe"], pictures).values()
        subjects = [
            one for pair in zip(ours["results"], theirs["results"], strict=True) for one in distances(*pair)
        ]
        apart, shows = np.concatenate(subjects).T
        gaps = apart.mean(), apart[shows > 0].mean(), np.median([one[:, 0].mean() for one in subjects])
        counts = [sum(map(len, run["results"])) for run in (ours, theirs)]
        times = [f"{run['seconds'] * 1e3:.1f}" for run in (ours, theirs)]
        print_row([job, *counts, *(f"{gap:.2f}" for gap in gaps), *times])


def main() -> None:
    parts = {"text": measure_text, "landmarks": measure_landmarks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--peer", required=True, help="a Python that has rapidocr and mediapipe")
    parser.add_argument("--models", required=True, help="the folder that scripts/fetch-wheels makes")
    parser.add_argument("--pictures", type=Path, default=".", help="photographs of people, for landmarks")
    parser.add_argument("--seed", type=int, default=0, help="of the first picture of text")
    parser.add_argument("--count", type=int, default=50, help="of pictures of text")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)


if __name__ == "__main__":
    main()
