"""Writes speech.json: what transformers makes of the audio of speech.py, by greedy decoding in f32.

Usage: PYTHONPATH=tests python record_speech.py MEDIA .cache/speech/models
It needs scipy, torch==2.16.0 and transformers==5.27.1.
"""

import itertools
import json
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from hugging_face import Array, seeded
from speech import RATE, RECORDED, SENTENCES, SMALL_WAV2VEC2, checksum, spoken, words_of

FIRST_TIME = 50364


def whisper(folder: Path, recording: Array, sentences: list[Array]) -> dict[str, Any]:
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)

    def generate(samples: Array, timestamps: bool, **options: Any) -> list[int]:
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt", **options)
        tokens = model.generate(**inputs, return_timestamps=timestamps, do_sample=False, num_beams=1)[
            0
        ].tolist()
        # A window's last time opens a segment that is not there. Sluice leaves it out.
        return [
            token
            for token, after in zip(tokens, [*tokens[1:], 0], strict=True)
            if not (token > after >= FIRST_TIME and tokens.count(token) > 1)
        ]

    first = recording[: 30 * RATE]
    whole = generate(recording, True, truncation=False, padding="longest", return_attention_mask=True)
    return {
        "sentences": [generate(samples, True) for samples in sentences],
        "first 30 s": {"true": checksum(generate(first, True)), "false": checksum(generate(first, False))},
        "words": words_of(processor.decode(whole, skip_special_tokens=True)),
    }


def ctc_tokens(model: Any, samples: Array) -> list[int]:
    inputs = transformers.Wav2Vec2FeatureExtractor()(samples, sampling_rate=RATE, return_tensors="pt")
    best = model.eval()(**inputs).logits.argmax(-1)[0].tolist()
    return [token for token, _ in itertools.groupby(best) if token != 0]


def main() -> None:
    media, models = map(Path, sys.argv[1:])
    with wave.open(str(media / "speech_60s.wav")) as sound:
        recording = np.frombuffer(sound.readframes(sound.getnframes()), "<i2").astype(np.float32) / 32768
    sentences = [spoken(*sentence) for sentence in SENTENCES]
    results = {
        name: whisper(models / name, recording, sentences) for name in ("whisper-tiny", "whisper-base")
    }

    published = transformers.Wav2Vec2ForCTC.from_pretrained(models / "wav2vec2-base-960h")
    results["wav2vec2-base-960h"] = {"sentences": [ctc_tokens(published, one) for one in sentences[:3]]}
    small = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**SMALL_WAV2VEC2))
    shapes = {name: list(tensor.shape) for name, tensor in small.state_dict().items()}
    small.load_state_dict({name: torch.from_numpy(seeded(name, shape)) for name, shape in shapes.items()})
    results["small wav2vec2"] = {"shapes": shapes, "tokens": ctc_tokens(small, sentences[0])}
    lines = [f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items()]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with torch.no_grad():
        main()
