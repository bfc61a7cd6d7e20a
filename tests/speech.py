"""Spoken sentences, and what transformers made of them and of the recording.

oracle/record_speech.py gives it the same audio and models, and writes RECORDED.
"""

import io
import json
import re
import subprocess
import wave
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import resample_poly

from hugging_face import Array

RECORDED = Path(__file__).parent / "oracle/speech.json"
RATE = 16000
SENTENCES = [
    ("en-us", "The quick brown fox jumps over the lazy dog."),
    ("en-us", "Please close the door and turn off the light before you leave."),
    ("en-gb", "The weather will be cold tomorrow, with rain in the afternoon."),
    ("de", "Guten Morgen, wie geht es Ihnen heute? Das Wetter ist sehr schön."),
    ("es", "Buenos días, ¿dónde está la estación de tren?"),
]
# The later layout of wav2vec2, which only its large models have. Its weights are seeded.
SMALL_WAV2VEC2 = {
    "architectures": ["Wav2Vec2ForCTC"],
    "model_type": "wav2vec2",
    "feat_extract_norm": "layer",
    "do_stable_layer_norm": True,
    "conv_bias": True,
    "conv_dim": [16, 16, 16],
    "conv_kernel": [10, 8, 8],
    "conv_stride": [8, 8, 8],
    "num_conv_pos_embeddings": 6,
    "num_conv_pos_embedding_groups": 2,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "vocab_size": 27,
}


def recorded(model: str) -> Any:
    return json.loads(RECORDED.read_text())[model]


def spoken(voice: str, text: str) -> Array:
    command = ["espeak-ng", "-v", voice, "-s", "150", "--stdout", text]
    with wave.open(io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)) as sound:
        levels = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
        resampled = resample_poly(levels.astype(np.float64), RATE, sound.getframerate())
    return np.asarray(np.round(resampled * 0.9) / 32768, np.float32)


def silence(seconds: float) -> Array:
    return np.zeros(round(seconds * RATE), np.float32)


def noises(seconds: int) -> Array:
    """Silence, hiss, rumble, hum, a whistle and knocks in turn, at several levels."""
    random = np.random.default_rng(0)
    count = 5 * RATE
    time = np.arange(count) / RATE
    parts = []
    for turn in range(seconds // 5):
        hiss = random.normal(size=count)
        rumble = np.convolve(hiss, np.hanning(200), "same") / 9
        knocks = hiss * np.exp(-40 * (time % 0.7))
        kinds = [0 * hiss, hiss, rumble, np.sign(np.sin(314 * time)), np.sin(6283 * time), knocks]
        parts.append(kinds[turn % len(kinds)] * random.choice([0.003, 0.03, 0.2]))
    return np.asarray(np.concatenate(parts), np.float32)


def write_wav(path: Path, *parts: Array) -> Path:
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, RATE, 0, "NONE", ""))
        for part in parts:
            sound.writeframes(np.clip(part * 32768, -32768, 32767).astype("<i2").tobytes())
    return path


def checksum(value: object) -> int:
    return zlib.crc32(json.dumps(value).encode())


def words_of(text: str) -> list[int]:
    """As checksums, since the recording's words are not ours to keep."""
    return [checksum(word) % 10000 for word in re.findall(r"[\w']+", text.lower())]


def word_error_rate(wanted: Sequence[int], found: Sequence[int]) -> float:
    costs = list(range(len(found) + 1))
    for row, word in enumerate(wanted, 1):
        diagonal, costs[0] = costs[0], row
        for column, other in enumerate(found, 1):
            least = min(costs[column] + 1, costs[column - 1] + 1, diagonal + (word != other))
            diagonal, costs[column] = costs[column], least
    return costs[-1] / len(wanted)


def events_in(records: Iterable[Any], kind: str = "transcript") -> list[Any]:
    return [event for record in records for event in record["events"] if event["type"] == kind]


def text_of(events: Iterable[Any]) -> str:
    return " ".join(event["text"] for event in events)
