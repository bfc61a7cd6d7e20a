"""Seeded pictures of turned and slanted lines of text, and how well they were read."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy.optimize import linear_sum_assignment

Pixels = NDArray[np.uint8]

FONTS = ["NotoSans-Regular.ttf", "NotoSans-Bold.ttf", "NotoSerif-Regular.ttf", "NotoSerif-Italic.ttf"]
WORDS = [
    *("Harbour", "gate", "closed", "until", "Monday", "Platform", "trains", "north", "Invoice", "total"),
    *("paid", "fresh", "bread", "daily", "Keep", "left", "EXIT", "Loading", "zone", "weight", "limit"),
    *("Museum", "opens", "quarter", "past", "nine", "Fragile", "this", "way", "Batch", "expires", "June"),
]


@dataclass
class Sign:
    pixels: Pixels
    lines: list[str]


def phrase(random: np.random.Generator) -> str:
    words = [str(word) for word in random.choice(WORDS, random.integers(1, 6))]
    if random.random() < 0.5:
        words.insert(int(random.integers(len(words) + 1)), str(random.integers(10, 99999)))
    return " ".join(words)


def lettering(text: str, size: int, font: str = FONTS[0]) -> Pixels:
    """White on black, with a margin."""
    face = ImageFont.truetype(font, size)
    ink = Image.new("L", (int(face.getlength(text)) + size, int(size * 1.5)))
    ImageDraw.Draw(ink).text((size // 2, 0), text, 255, face)
    return np.asarray(ink)


def sign(seed: int, upside_down: float = 0.15) -> Sign:
    """A page that is turned by up to 35 degrees and sheared, with that share of its lines upside down."""
    random = np.random.default_rng(seed)
    width, height = [(640, 480), (960, 720), (1280, 720), (720, 960)][seed % 4]
    side = int(0.66 * min(width, height))
    page, lines, top = np.zeros((side, side), np.uint8), [], 0
    while True:
        text = phrase(random)
        ink = lettering(text, int(random.integers(15, side // 12)), str(random.choice(FONTS)))
        if top + ink.shape[0] > side:
            break
        if ink.shape[1] < side:
            left = int(random.integers(side - ink.shape[1]))
            flipped = random.random() < upside_down
            page[top : top + ink.shape[0], left : left + ink.shape[1]] = ink[::-1, ::-1] if flipped else ink
            lines.append(text)
            top += int(ink.shape[0] * random.uniform(1.1, 1.8))
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-35, 35), 1)[:, :2]
    linear = turn @ np.array([[1, random.uniform(-0.2, 0.2)], [0, 1]])
    shift = np.array([width, height]) / 2 - linear @ [side / 2, side / 2]
    cover = cv2.warpAffine(page, np.column_stack([linear, shift]), (width, height))[..., None] / 255
    light, dark = random.uniform(170, 250, 3), random.uniform(0, 80, 3)
    paper, pen = (light, dark) if random.random() < 0.75 else (dark, light)
    shaded = (paper + (pen - paper) * cover) * np.linspace(random.uniform(0.7, 1), 1, width)[:, None]
    noisy = cv2.GaussianBlur(shaded, (0, 0), random.uniform(0.3, 1)) + random.normal(0, 4, shaded.shape)
    return Sign(noisy.clip(0, 255).astype(np.uint8), lines)


def edit_distance(first: str, second: str) -> int:
    row = list(range(len(second) + 1))
    for letter in first:
        diagonal, row[0] = row[0], row[0] + 1
        for at, other in enumerate(second, 1):
            diagonal, row[at] = row[at], min(row[at] + 1, row[at - 1] + 1, diagonal + (letter != other))
    return row[-1]


def character_errors(read: list[str], written: list[str]) -> int:
    """With the lines paired as best they can be. One that is missing or invented counts whole."""
    count = max(len(read), len(written))
    rows, columns = (lines + [""] * (count - len(lines)) for lines in (read, written))
    costs = np.array([[edit_distance(row, column) for column in columns] for row in rows])
    return int(costs[linear_sum_assignment(costs)].sum())
