"""sluicetranscribe with the published models, against what transformers gave for the same audio."""

import csv
import json
import re
import string
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from hugging_face import safetensors, weights_of, write_folder
from samples import read_records, samples_of
from speech import (
    RATE,
    SENTENCES,
    SMALL_WAV2VEC2,
    checksum,
    events_in,
    noises,
    recorded,
    silence,
    spoken,
    text_of,
    word_error_rate,
    words_of,
    write_wav,
)

DOOR = SENTENCES[1]


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory, speech_models):
    """Compiling a model takes longer than most tests."""
    folder = tmp_path_factory.mktemp("cache")
    (folder / "models").symlink_to(speech_models)
    return folder


@pytest.fixture(autouse=True)
def cache_dir(shared_cache, monkeypatch):
    monkeypatch.setenv("SLUICE_CACHE_DIR", str(shared_cache))


@pytest.fixture
def recording(data):
    return data / "media/speech_60s.wav"


@pytest.fixture
def silero(data):
    return f"vad={data}/models/silero_vad.onnx"


@pytest.fixture
def transcribe(gst_launch, tmp_path):
    """transcribe(samples or file, *properties) gives the final events, and all their tokens."""

    def run(sound, *properties, model="whisper-tiny", env=None):
        path = sound if isinstance(sound, Path) else write_wav(tmp_path / "sound.wav", sound)
        records = tmp_path / "records.jsonl"
        records.unlink(missing_ok=True)
        log = gst_launch(
            f"filesrc location={path} ! wavparse ! sluicetranscribe vad=off model={model}",
            *properties,
            f"! sluicepublish uri={records} ! fakesink",
            env={"GST_DEBUG": "sluicetranscribe:5"} | (env or {}),
        ).stderr
        tokens = [int(token) for line in re.findall(r"the tokens ([\d ]+)", log) for token in line.split()]
        return events_in(read_records(records)), tokens

    return run


@pytest.fixture
def process(sluice, gst_env, tmp_path):
    return lambda *words, **options: sluice(
        "process", *words, "-o", "out", cwd=tmp_path, env=gst_env, **options
    )


@pytest.fixture
def folder(speech_models, tmp_path):
    """Whisper-tiny as links, which a test may replace."""
    (tmp_path / "model").mkdir()
    for file in (speech_models / "whisper-tiny").iterdir():
        (tmp_path / "model" / file.name).symlink_to(file)
    return tmp_path / "model"


def edit_json(path, change):
    contents = json.loads(path.read_text())
    change(contents)
    path.unlink()
    path.write_text(json.dumps(contents))


def cues_in(path):
    """As FFmpeg reads them: the start and the text of each."""
    command = ["ffmpeg", "-v", "error", "-i", path, "-c:s", "text", "-f", "srt", "-"]
    blocks = subprocess.run(command, capture_output=True, check=True).stdout.decode().strip().split("\n\n")
    return [(block.split("\n")[1][:12], block.split("\n", 2)[2]) for block in blocks]


@pytest.mark.parametrize("model", ["whisper-tiny", "whisper-base"])
def test_whisper_gives_the_tokens_of_transformers(transcribe, recording, model):
    wanted = recorded(model)
    for sentence, tokens in zip(SENTENCES, wanted["sentences"], strict=True):
        assert transcribe(spoken(*sentence), model=model)[1] == tokens, sentence
    for timestamps, known in wanted["first 30 s"].items():
        _, tokens = transcribe(samples_of(recording)[: 30 * RATE], f"timestamps={timestamps}", model=model)
        assert checksum(tokens) == known


@pytest.mark.parametrize("precision", ["f32", "int8"])
@pytest.mark.parametrize("model", ["whisper-tiny", "whisper-base"])
def test_a_long_recording_has_the_words_of_transformers(transcribe, recording, silero, model, precision):
    events, _ = transcribe(recording, silero, f"precision={precision}", model=model)
    assert word_error_rate(recorded(model)["words"], words_of(text_of(events))) < 0.05
    times = [time for event in events for time in (event["start"], event["end"])]
    assert times == sorted(times) and times[0] < 1 and 55 < times[-1] <= 60


def test_an_export_gives_the_same_tokens(transcribe, speech_models):
    _, tokens = transcribe(spoken(*DOOR), model=speech_models / "whisper-tiny-onnx")
    assert tokens == recorded("whisper-tiny")["sentences"][1]


def test_so_do_shards_of_halves(transcribe, folder):
    whole = (folder / "model.safetensors").read_bytes()
    (folder / "model.safetensors").unlink()
    (length,) = struct.unpack_from("<Q", whole)
    shards, places = {"a.safetensors": {}, "b.safetensors": {}}, {}
    for name, entry in json.loads(whole[8 : 8 + length]).items():
        if name != "__metadata__":
            values = np.frombuffer(
                whole, "<f4", np.prod(entry["shape"]), 8 + length + entry["data_offsets"][0]
            )
            places[name] = "a.safetensors" if "fc" in name else "b.safetensors"
            shards[places[name]][name] = values.reshape(entry["shape"]).astype(np.float16)
    for name, tensors in shards.items():
        (folder / name).write_bytes(safetensors(tensors))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert transcribe(spoken(*DOOR), model=folder)[1] == recorded("whisper-tiny")["sentences"][1]


def test_so_does_opencl(transcribe, build_dir):
    if "absent" in subprocess.getoutput(f"{build_dir}/pipelines/cli/sluice devices | grep '^opencl '"):
        pytest.skip("there is no OpenCL")
    _, tokens = transcribe(spoken(*DOOR), "device=opencl", env={"POCL_CACHE_DIR": build_dir / "pocl-cache"})
    assert tokens == recorded("whisper-tiny")["sentences"][1]


def test_the_language_is_detected_or_given_and_can_be_translated(transcribe):
    spanish = spoken(*SENTENCES[4])
    [detected], _ = transcribe(spanish, model="whisper-base")
    assert detected["language"] == "es" and "días" in detected["text"]
    assert transcribe(spanish, "language=it")[0][0]["language"] == "it"
    assert "good morning" in text_of(transcribe(spanish, "translate=true", model="whisper-base")[0]).lower()


def test_wav2vec2_gives_the_tokens_of_transformers_whatever_the_padding(transcribe, speech_models, tmp_path):
    for sentence, tokens in zip(SENTENCES, recorded("wav2vec2-base-960h")["sentences"], strict=False):
        events, found = transcribe(spoken(*sentence), model=speech_models / "wav2vec2-base-960h")
        assert found == tokens
    assert text_of(events).startswith("THE WEATHER WILL BE COLD")

    small = recorded("small wav2vec2")
    letters = {letter: number for number, letter in enumerate(["<pad>", *string.ascii_lowercase])}
    files = {"config": SMALL_WAV2VEC2, "preprocessor_config": {}, "vocab": letters}
    model = write_folder(tmp_path / "small", weights_of(small), **files)
    assert transcribe(spoken(*SENTENCES[0]), model=model)[1] == small["tokens"]


@pytest.mark.parametrize("detector", ["silero", "signal"])
def test_noise_gives_no_text_and_speech_within_it_has_its_times(transcribe, silero, detector):
    sentence = spoken(*DOOR)
    sound = np.concatenate([noises(300), silence(1), sentence, noises(300)])
    events, _ = transcribe(sound, silero if detector == "silero" else "vad=signal")
    assert words_of(text_of(events)) == words_of(DOOR[1])
    assert events[0]["start"] == pytest.approx(301, abs=0.3)
    assert events[-1]["end"] == pytest.approx(301 + np.flatnonzero(abs(sentence) > 0.01)[-1] / RATE, abs=0.4)


def test_a_loop_is_left_but_speech_that_repeats_is_kept(transcribe, silero):
    # transformers says one word of this some 250 times.
    events, _ = transcribe(
        spoken("ru", "Доброе утро. Сегодня очень хорошая погода."), "timestamps=false", model="whisper-base"
    )
    assert 0 < len(text_of(events).split()) < 30
    events, _ = transcribe(np.concatenate([spoken(*DOOR), silence(0.5)] * 6), silero)
    assert text_of(events).lower().count("the door") == 6


def test_process_writes_subtitles_of_a_film(process, recording, tmp_path):
    sound = write_wav(tmp_path / "sound.wav", silence(2), spoken(*DOOR), silence(3), spoken(*SENTENCES[2]))
    inputs = ["-f", "lavfi", "-i", "color=s=64x48:r=5", "-i", sound, "-shortest", "-ar", "44100", "-ac", "2"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, tmp_path / "talk.mp4"], check=True)
    said = process("talk.mp4", "--model", "whisper-base", "--format", "srt,vtt,csv,jsonl").stderr
    assert said.count("sluice models pull silero-vad") == 1
    cues = cues_in(tmp_path / "out/talk.srt")
    assert cues == cues_in(tmp_path / "out/talk.vtt")
    assert cues[0][1] == DOOR[1] and "00:00:01,700" < cues[0][0] < "00:00:02,200"
    texts = [text for _, text in cues]
    assert texts == [event["text"] for event in events_in(read_records(tmp_path / "out/talk.jsonl"))]
    assert texts == [row["text"] for row in csv.DictReader((tmp_path / "out/talk.csv").open())]


def test_no_text_breaks_a_cue_or_a_record(process, gst_launch, folder, tmp_path):
    def respell(tokenizer):
        # In byte-level BPE, Ġ is a space and Ċ a line feed. The first is 日本, the second half of 日.
        spellings = {
            "Ġdoor": "ĠæĹ¥æľ¬",
            "Ġlight": "ĠæĹ",
            "Ġturn": "ĊĊ2Ċ00:00:09,000Ġ-->Ġ00:00:10,000Ċ<b>{\\an8}&",
        }
        for old, new in spellings.items():
            tokenizer["model"]["vocab"][new] = tokenizer["model"]["vocab"].pop(old)

    edit_json(folder / "tokenizer.json", respell)
    sound = write_wav(tmp_path / "a.wav", spoken(*DOOR))
    process(sound, "--model", folder, "--set", "vad=off", "--format", "srt,vtt,jsonl")
    [event] = events_in(read_records(tmp_path / "out/a.jsonl"))
    assert "日本 and 2 00:00:09,000 --> 00:00:10,000 <b>{\\an8}& off the \ufffd before" in event["text"]
    gst_launch(
        f"filesrc location={sound} ! wavparse ! sluicetranscribe name=speech vad=off model={folder}",
        f"speech.text ! webvttenc ! filesink location={tmp_path}/out/pad.vtt",
    )
    for name in ("a.srt", "a.vtt", "pad.vtt"):
        assert (tmp_path / "out" / name).read_text().count("-->") == 1
        [(_, text)] = cues_in(tmp_path / "out" / name)
        assert "日本" in text and text.endswith("you leave.")
    assert "an8" in cues_in(tmp_path / "out/a.srt")[0][1]


@pytest.mark.parametrize(
    ("muxer", "queue"),
    [("matroskamux", ""), ("mp4mux", "! queue max-size-time=0 max-size-buffers=0 max-size-bytes=0")],
)
def test_a_muxer_takes_the_text_beside_the_sound(gst_launch, silero, tmp_path, muxer, queue):
    sound = write_wav(tmp_path / "a.wav", spoken(*DOOR), silence(40), spoken(*DOOR))
    gst_launch(
        f"filesrc location={sound} ! wavparse ! sluicetranscribe name=speech model=whisper-tiny {silero}",
        f"! audioconvert ! avenc_aac {queue} ! {muxer} name=mux ! filesink location={tmp_path}/film",
        "speech.text ! mux.subtitle_0",
    )
    cues = cues_in(tmp_path / "film")
    assert [(start[:8], words_of(text)) for start, text in cues] == [
        (start, words_of(DOOR[1])) for start in ("00:00:00", "00:00:43")
    ]


@pytest.mark.parametrize("how", ["flush", "stop"])
def test_an_interruption_leaves_nothing_behind(gst_env, spawn, tmp_path, how):
    sound = write_wav(tmp_path / "a.wav", spoken(*DOOR))
    script = Path(__file__).with_name("interrupt_speech.py")
    delays = ["0.05", "0.1", "0.15", "0.2"]
    player = spawn(["/usr/bin/python3", script, "whisper-tiny", sound, how, *delays], stdout=subprocess.PIPE)
    assert json.loads(player.stdout.read())["cues"] == [DOOR[1]]


def test_streams_that_share_a_model_keep_their_own_text(gst_launch, recording, tmp_path):
    parts = [
        write_wav(tmp_path / f"{n}.wav", samples_of(recording)[n * 9 * RATE :][: 20 * RATE]) for n in range(4)
    ]

    def branch(number, name):
        source = f"filesrc location={parts[number]} ! wavparse ! sluicetranscribe vad=off model=whisper-tiny"
        return f"{source} ! sluicepublish uri={tmp_path}/{name}{number} ! fakesink"

    gst_launch(*(branch(number, "together") for number in range(4)))
    for number in range(4):
        gst_launch(branch(number, "alone"))
        alone = events_in(read_records(tmp_path / f"alone{number}"))
        assert alone and alone == events_in(read_records(tmp_path / f"together{number}"))


@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "generation_config.json",
        "preprocessor_config.json",
        "tokenizer.json",
        "model.safetensors",
    ],
)
def test_a_missing_file_is_named(process, gst_launch, folder, recording, name):
    (folder / name).unlink()
    assert name in process(recording, "--model", folder, status=1).stderr
    said = gst_launch(f"audiotestsrc ! sluicetranscribe model={folder} ! fakesink", status=255).stderr
    assert f"lacks the file {name}" in said


def test_what_cannot_work_is_refused_with_its_cause(process, sluice, folder, recording, data):
    def refusal(*words, model=folder):
        return process(recording, "--model", model, *words, status=1).stderr

    assert 'no language "english": it has auto, af, am' in refusal("--language", "english")
    assert "vad: there is no file called silreo" in refusal("--set", "vad=silreo")
    assert "give it to sluicetranscribe" in sluice("bench", folder, status=1).stderr
    assert "99 languages" in sluice("inspect", folder).stdout
    edit_json(folder / "config.json", lambda config: config.update(decoder_layers=3))
    assert "there are 4 of model.decoder.layers, and config.json says 3" in refusal()
    start = (folder / "model.safetensors").read_bytes()[: 1 << 20]
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").write_bytes(start)
    assert "model.safetensors: the file is cut short" in refusal()
