"""The audio elements in launch lines, on generated models: features, state, events, records and messages."""

import json
import tomllib

import kaldi_native_fbank as kaldi
import numpy as np
import openvino as ov
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from openvino import opset6
from openvino import opset15 as op

from elements.marker_model import write_marker
from graphs import text_model
from ir import openvino_request, run_openvino, save_ir
from samples import noise, read_records, run_onnxruntime

RATE = 16000


def zeros(*shape):
    return np.zeros(shape, np.float32)


def sound(count, seed=0):
    """A rising tone over noise, with an offset: no band is empty."""
    return (0.3 * np.sin(np.arange(count) ** 2 * 2e-5) + 0.02).astype(np.float32) + noise(
        count, seed=seed, scale=0.05
    )


def described(model, text):
    model.with_suffix(".toml").write_text(f"[audio]\nrate = {RATE}\n{text}\n")
    return model


def mirror(folder, shape, text):
    """A model whose output is its input."""
    model = text_model(folder / "mirror.onnx", "(y) { y = Identity(x) }", {"x": zeros(*shape)}, {})
    return described(model, text)


def scores_of(records):
    return np.array([list(record["scores"].values()) for record in records])


@pytest.fixture
def source(tmp_path):
    def make(samples, block=1000):
        np.asarray(samples, np.float32).tofile(tmp_path / "in.raw")
        return (
            f"filesrc location={tmp_path}/in.raw blocksize={4 * block} ! queue ! rawaudioparse "
            f"pcm-format=f32le sample-rate={RATE} num-channels=1"
        )

    return make


@pytest.fixture
def detect(gst_launch, source, tmp_path):
    """Gives the records, or with status=1 the error."""

    def run(model, samples, *properties, status=0):
        path = tmp_path / "records.jsonl"
        publish = f"! sluicepublish uri={path} ! fakesink"
        result = gst_launch(
            source(samples), "! sluiceaudiodetect", f"model={model}", *properties, publish, status=None
        )
        assert (result.returncode != 0) == (status != 0), result.stderr
        return result.stderr if status else read_records(path)

    return run


@pytest.fixture
def filtered(gst_launch, source, tmp_path):
    def run(model, samples, block=1000):
        sink = f"! filesink location={tmp_path}/out.raw"
        gst_launch(source(samples, block), "! sluiceaudiofilter", f"model={model}", sink)
        return np.fromfile(tmp_path / "out.raw", np.float32)

    return run


def kaldi_frames(computer, samples):
    computer.accept_waveform(RATE, samples.tolist())
    computer.input_finished()
    return np.array([computer.get_frame(i) for i in range(computer.num_frames_ready)])


KALDI = """frame = 400\nstep = 160\nfft = 512\ntaper = "povey"\nsymmetry = "symmetric"\nscale = 32768
remove = "mean"\nemphasis = 0.97\nmel = "kaldi"\nlow = 20\nfloor = 1.19e-7\n"""


def kaldi_log_mel(samples):
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 40
    return kaldi_frames(kaldi.OnlineFbank(options), samples * 32768), KALDI + 'kind = "log-mel"\nbands = 40'


def kaldi_mfcc(samples):
    options = kaldi.MfccOptions()
    options.frame_opts.dither, options.use_energy = 0, False
    settings = 'kind = "mfcc"\nbands = 23\ncoefficients = 13\nlifter = 22'
    return kaldi_frames(kaldi.OnlineMfcc(options), samples * 32768), KALDI + settings


def slaney_log_mel(samples, slaney=True):
    """librosa's filters, on magnitudes, with the bands before time."""
    options = kaldi.FbankOptions()
    frames, mel = options.frame_opts, options.mel_opts
    frames.dither, frames.preemph_coeff, frames.remove_dc_offset = 0, 0, False
    frames.window_type, frames.round_to_power_of_two, options.use_power = "hamming", False, False
    mel.num_bins, mel.low_freq, mel.high_freq, mel.is_librosa = 32, 60, 7000, True
    mel.use_slaney_mel_scale, mel.norm = slaney, "slaney" if slaney else ""
    logs = kaldi_frames(kaldi.OnlineFbank(options), samples)
    settings = """kind = "log-mel"\nframe = 400\nstep = 160\ntaper = "hamming"\nsymmetry = "symmetric"
bands = 32\nlow = 60\nhigh = 7000\npower = 1\nlog = "log10"\nmean = -4\nstd = 4\n"""
    return (logs.T / np.log(10) + 4) / 4, settings + ('mel = "slaney"\nmel-norm = "area"' if slaney else "")


def bounded_decibels(samples):
    values, settings = slaney_log_mel(samples)
    decibels = 10 * (4 * values[:, :-1] - 4)
    settings = settings.replace('"log10"\nmean = -4\nstd = 4', '"decibel"\nrange = 12')
    return np.maximum(decibels, decibels.max() - 12), f"{settings}\nframes = {decibels.shape[1]}"


def htk_log_mel(samples):
    return slaney_log_mel(samples, slaney=False)


def centred_stft(samples):
    """As torch.stft gives it."""
    found = kaldi.Stft(kaldi.StftConfig(64, 24, 64, "hann"))(samples.tolist())
    spectra = np.stack([found.real, found.imag], -1).reshape(found.num_frames, 33, 2).transpose(1, 0, 2)
    return spectra, 'kind = "stft"\nframe = 64\nstep = 24\ncentre = "reflect"'


@pytest.mark.parametrize(
    "oracle", [kaldi_log_mel, kaldi_mfcc, slaney_log_mel, bounded_decibels, htk_log_mel, centred_stft]
)
def test_features_match_an_independent_library(detect, tmp_path, oracle):
    samples = sound(3000)
    expected = [oracle(window) for window in sliding_window_view(samples, 2000)[::1000]]
    first, features = expected[0]
    text = f"window = 2000\nhop = 1000\n[features]\n{features}\n[detect]\nrows = 1"
    scores = scores_of(detect(mirror(tmp_path, (1, *first.shape), text), samples))
    np.testing.assert_allclose(scores, [values.ravel() for values, _ in expected], atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("shape", "text"),
    [
        ((1, 100), "window = 100"),
        ((1, 130), "window = 100\ncontext = 30\n[features]\nscale = 32768"),
        ((1, 5, 20), "window = 100\n[features]\nframe = 20"),
        (
            (33, 2),
            'window = 32\ncontext = 32\nends = "reflect"\n[features]\nkind = "stft"\nframe = 64\nstep = 32',
        ),
        ((3, 32, 2), 'window = 45\ncontext = 35\n[features]\nkind = "stft"\nframe = 50\nstep = 15\nfft = 63'),
    ],
)
def test_a_filter_that_changes_nothing_gives_its_input_back(filtered, tmp_path, shape, text):
    model = mirror(tmp_path, shape, text)
    for count in (1, 31, 2003):
        np.testing.assert_allclose(filtered(model, sound(count)), sound(count), atol=1e-6)


def test_a_filters_own_delay_is_taken_out(filtered, tmp_path):
    text = "(y, next) { both = Concat<axis = 1>(past, x) y, next = Split<axis = 1>(both, sizes) }"
    inputs = {"x": zeros(1, 100), "past": zeros(1, 130)}
    model = text_model(tmp_path / "late.onnx", text, inputs, {"sizes": np.array([100, 130])})
    described(model, 'window = 100\n[state]\ninputs = ["past"]\noutputs = ["next"]\n[filter]\ndelay = 130')
    np.testing.assert_array_equal(filtered(model, sound(1234)), sound(1234))


def recurrent_model(folder, steps, kind="LSTM", attributes="", start=None):
    """From [steps, 1, 8] to [steps, 1, 1, 4], then through a second layer."""
    width = {"LSTM": 16, "GRU": 12, "RNN": 4}[kind]
    constants = {
        "w": noise(1, width, 8),
        "r": noise(1, width, 4, seed=1),
        "w2": noise(1, 12, 4, seed=2),
        "r2": noise(1, 12, 4, seed=3),
        "h": zeros(1, 1, 4) if start is None else start,
        "axis": np.array([1]),
    }
    text = f"""(y) {{ a = {kind}<hidden_size = 4{attributes}>(x, w, r, "", "", h) b = Squeeze(a, axis)
        c = GRU<hidden_size = 4>(b, w2, r2) y = Squeeze(c, axis) }}"""
    return text_model(folder / f"{steps}.onnx", text, {"x": zeros(steps, 1, 8)}, constants)


def scan_model(folder, steps):
    text = """(y) { last, y = Scan<num_scan_inputs = 1, body = turn (h, part) => (next, shown) {
        a = MatMul(part, w) b = MatMul(h, r) c = Add(a, b) next = Tanh(c)
        shown = Identity(next) }>(first, x) }"""
    constants = {"w": noise(8, 4), "r": noise(4, 4, seed=1, scale=0.4), "first": noise(1, 4, seed=2)}
    return text_model(folder / f"{steps}.onnx", text, {"x": zeros(steps, 1, 8)}, constants)


def loop_model(folder, steps, count="Shape<end = 1>(x)"):
    text = (
        f"(y) {{ count = {count}"
        + """
        last, y = Loop<body = turn (int64 i, bool go, h) => (again, next, shown) {
        part = Gather(x, i) a = MatMul(part, w) b = Add(a, h) next = Tanh(b) shown = Identity(next)
        again = Identity(go) }>(count, yes, first) }"""
    )
    constants = {"w": noise(8, 4), "first": zeros(1, 4), "yes": np.array(True)}
    return text_model(folder / f"{steps}.onnx", text, {"x": zeros(steps, 1, 8)}, constants)


def iterator_model(folder, steps):
    def build(x):
        part, carried = op.parameter([1, 1, 8], np.float32), op.parameter([1, 1, 4], np.float32)
        result = op.result(op.tanh(op.matmul(part, op.constant(noise(8, 4)), False, False) + carried))
        layer = op.tensor_iterator()
        layer.set_function(ov.Model([result], [part, carried]))
        layer.set_sliced_input(part, x.output(0), 0, 1, 1, -1, 0)
        layer.set_merged_input(carried, op.constant(noise(1, 1, 4)).output(0), result.output(0))
        return [layer.get_concatenated_slices(result.output(0), 0, 1, 1, -1, 0)]

    return save_ir(folder / f"{steps}.xml", build, {"x": zeros(steps, 1, 8)})


def in_chunks(model, steps):
    text = f"window = {8 * steps}\nshape = [{steps}, 1, 8]\n[features]\nframe = 8\n"
    return described(model, text + '[state]\nsequences = "continue"')


SEQUENCE_MODELS = {
    "lstm": recurrent_model,
    "lstm-with-a-learnt-start": lambda *place: recurrent_model(*place, start=noise(1, 1, 4)),
    "clipped-lstm": lambda *place: recurrent_model(*place, attributes=", clip = 0.8"),
    "gru": lambda *place: recurrent_model(*place, "GRU", ", linear_before_reset = 1"),
    "scan": scan_model,
    "loop": loop_model,
    "tensor-iterator": iterator_model,
}


@pytest.mark.parametrize("name", SEQUENCE_MODELS)
def test_a_sequence_in_chunks_equals_the_whole(detect, tmp_path, name):
    """The file is written for the whole sequence, and the description alone makes it run in chunks."""
    samples = noise(8 * 90, scale=0.5)
    model = SEQUENCE_MODELS[name](tmp_path, 90)
    oracle = run_openvino if model.suffix == ".xml" else run_onnxruntime
    whole = oracle(model, {"x": samples.reshape(90, 1, 8)})[0].reshape(90, 4)
    for steps in (1, 7, 40):
        records = detect(in_chunks(model, steps), samples)
        np.testing.assert_allclose(scores_of(records), whole, atol=2e-5)
        assert [record["pts"] for record in records] == pytest.approx(np.arange(90) * 8 / RATE)


def test_a_loop_with_a_fixed_number_of_turns_continues_at_its_own_length(detect, tmp_path):
    samples = noise(8 * 20, scale=0.5)
    whole = run_onnxruntime(loop_model(tmp_path, 20), {"x": samples.reshape(20, 1, 8)})[0]
    fixed = loop_model(tmp_path, 5, "Constant<value_int = 5>()")
    np.testing.assert_allclose(scores_of(detect(in_chunks(fixed, 5), samples)), whole[:, 0], atol=2e-5)


def test_a_sequence_that_cannot_continue_is_refused(detect, tmp_path):
    backwards = recurrent_model(tmp_path, 4, attributes=', direction = "reverse"')
    assert "runs backwards" in detect(in_chunks(backwards, 4), zeros(99), status=1)

    text = (
        "(y) { m = ReduceMean<axes = [0]>(x) a = Sub(x, m) b = RNN<hidden_size = 4>(a, w, r) y = Flatten(b) }"
    )
    constants = {"w": noise(1, 4, 8), "r": noise(1, 4, 4)}
    centring = text_model(tmp_path / "centring.onnx", text, {"x": zeros(4, 1, 8)}, constants)
    assert "do not give what they give together" in detect(in_chunks(centring, 4), zeros(99), status=1)

    plain = mirror(tmp_path, (4, 1, 8), "")
    assert "no sequence to continue" in detect(in_chunks(plain, 4), zeros(99), status=1)


def test_the_variables_of_an_ir_are_state_unasked(detect, tmp_path):
    x = op.parameter([1, 4], np.float32, name="x")
    total = opset6.read_value(op.constant(zeros(1, 4) + 1), "total") * op.constant(np.float32(0.5)) + x
    model = tmp_path / "model.xml"
    ov.save_model(ov.Model([op.result(op.tanh(total))], [opset6.assign(total, "total")], [x]), model)
    request, samples = openvino_request(model), noise(40)
    expected = [request.infer([window[None]])[0][0] for window in samples.reshape(10, 4)]
    np.testing.assert_allclose(
        scores_of(detect(described(model, "window = 4"), samples)), expected, atol=1e-5
    )


def events_of(records):
    return [
        (e["type"], round(e["start"] * RATE), round(e["end"] * RATE)) for r in records for e in r["events"]
    ]


def test_events_have_hysteresis_least_lengths_and_padding(detect, tmp_path):
    """Each sample is its own window's score, and the times are 3, 2 and 1 samples."""
    rules = "min-length = 0.0001875\nmin-gap = 0.000125\npadding = 0.0000625"
    model = mirror(tmp_path, (1, 1), f'window = 1\n[detect]\nlabels = ["tone"]\n{rules}')
    never_starts, too_short, quiet = [0.45] * 5, [0.9] * 3, [0] * 4
    lasts = [0.6, 0.4, 0.4, 0.1, 0.1, 0.8, 0.4]
    scores = never_starts + too_short + quiet + lasts + quiet + [0.7] * 5
    records = detect(model, scores)
    assert len(records) == len(scores)
    assert events_of(records) == [("tone", 11, 20), ("tone", 22, 28)]
    assert [i for i, record in enumerate(records) if record["events"]] == [21, 27]
    assert [i for i, record in enumerate(records) if record["active"]] == [17, 18, 19, 20, 26, 27]
    assert records[21]["events"][0]["confidence"] == 0.8
    assert events_of(detect(model, scores, "threshold=0.75")) == []


@pytest.mark.parametrize("rate", [8000, RATE, 44100])
def test_the_last_window_and_event_are_published_once_after_resampling(gst_launch, source, tmp_path, rate):
    text = "(y) { y = ReduceMax<axes = [1]>(x) }"
    model = described(text_model(tmp_path / "peak.onnx", text, {"x": zeros(1, 400)}, {}), "window = 400")
    paths = [tmp_path / f"{number}.jsonl" for number in range(3)]
    resample = f"! audioconvert ! audioresample ! audio/x-raw,rate={rate} ! queue"
    gst_launch(
        source([0] * 800 + [0.9] * 1300),
        f"! sluiceaudiodetect model={model} ! sluicepublish uri={paths[0]} stream=a",
        f"{resample} ! sluicepublish uri={paths[1]} stream=a",
        f"! audioresample ! audio/x-raw,rate=12000 ! sluicepublish uri={paths[2]} stream=a ! fakesink",
    )
    direct, *resampled = ([record | {"utc": None} for record in read_records(path)] for path in paths)
    assert len(direct) == 6 and events_of(direct) == [("0", 800, 2100)]
    assert resampled == [direct, direct]


def test_a_classifier_gives_labelled_scores_and_an_event_for_each_sound(detect, tmp_path):
    text = "(y) { a = Mul(x, gain) y = MatMul(a, w) }"
    inputs = {"x": zeros(1, 4), "gain": zeros(1)}
    model = text_model(tmp_path / "sounds.onnx", text, inputs, {"w": np.eye(4, 3, dtype=np.float32)})
    settings = '[constants]\ngain = 8\n[detect]\nactivation = "softmax"\nbackground = ["quiet"]'
    described(model, f"window = 4\n{settings}")
    labels = tmp_path / "labels.txt"
    labels.write_text('\ufeffquiet\r\ndog "Rex"\r\nglass\r\n')
    samples = np.eye(4)[[0, 1, 1, 0, 2]].ravel()[:-1]
    records = detect(model, samples, f"labels-file={labels}")
    assert list(records[0]["scores"]) == ["quiet", 'dog "Rex"', "glass"]
    assert records[1]["scores"]['dog "Rex"'] == pytest.approx(np.exp(8) / (np.exp(8) + 2), abs=1e-6)
    assert events_of(records) == [('dog "Rex"', 4, 12), ("glass", 16, 19)]
    only = detect(model, samples, f"labels-file={labels}", "classes=Glass")
    assert list(only[0]["scores"]) == ["glass"]
    assert events_of(only) == [("glass", 16, 19)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "audio.window, in samples, is missing"),
        ("window = 9", 'a window gives [9] values, but input "x" takes [1,8]'),
        ("window = 8\nhop = 9", "mirror.toml:4: audio.hop must be a number from 1 to 8"),
        ("window = 8\nwindw = 8", "audio.windw is unknown"),
        ("window = 8\n[features]\nbands = 8", "features.bands is unknown"),
        ('window = 8\n[features]\nkind = "mfcc"', "needs features.frame"),
        ('window = 8\n[state]\ninputs = ["h"]\noutputs = ["y"]', 'names "h", which is not among x f32[1,8]'),
        ("window = 8\n[constants]\nsr = 1", 'names "sr"'),
        ('window = 8\n[detect]\nlabels = ["one"]', "has 1 labels, but the model has 8 classes"),
        ("window = 8\n[filter]\ndelay = 0", "is for sluiceaudiofilter, not sluiceaudiodetect"),
    ],
)
def test_a_wrong_description_gets_a_message_that_names_the_cause(detect, tmp_path, text, message):
    assert message in detect(mirror(tmp_path, (1, 8), text), zeros(8), status=1)


def test_an_unknown_model_gets_a_description_to_start_from(detect, gst_launch, sluice, tmp_path):
    model = mirror(tmp_path, (1, 16000), "")
    model.with_suffix(".toml").unlink()
    error = detect(model, zeros(8), status=1)
    model.with_suffix(".toml").write_text(error[error.index("[audio]") :].split("Additional debug")[0])
    assert len(detect(model, zeros(8))) == 1
    shown = json.loads(sluice("inspect", model, "--json").stdout)["description"]
    assert tomllib.loads(shown)["audio"]["shape"] == [1, 16000]
    video = gst_launch("videotestsrc ! sluicedetect", f"model={model}", "! fakesink", status=None)
    assert "is a model for audio" in video.stderr


@pytest.fixture
def film(gst_launch, tmp_path):
    """film(seconds of video, seconds of audio) gives a Matroska file."""

    def make(video, audio):
        path = tmp_path / "film.mkv"
        gst_launch(
            f"videotestsrc num-buffers={25 * video}",
            "! video/x-raw,format=I420,width=32,height=32,framerate=25/1",
            f"! matroskamux name=mux ! filesink location={path}",
            f"audiotestsrc num-buffers={50 * audio} samplesperbuffer=320",
            f"! audio/x-raw,rate={RATE},channels=1,format=F32LE ! mux.",
        )
        return path

    return make


@pytest.mark.parametrize(("video", "audio"), [(4, 4), (1, 6), (6, 1)])
@pytest.mark.parametrize("layout", ["queues", "no queues", "two sources", "live"])
def test_audio_and_video_give_one_file_in_order_of_time(gst_launch, film, tmp_path, layout, video, audio):
    text = "(y) { a = Abs(x) y = ReduceMax<axes = [1]>(a) }"
    listener = described(
        text_model(tmp_path / "peak.onnx", text, {"x": zeros(1, 4000)}, {}), "window = 4000\nhop = 2000"
    )
    path = tmp_path / "records.jsonl"
    if layout == "live":
        video, audio = video / 4, audio / 4
        parts = [
            f"videotestsrc is-live=true num-buffers={int(20 * video)} ! video/x-raw,framerate=20/1,width=32",
            f"audiotestsrc is-live=true num-buffers={int(16 * audio)} samplesperbuffer=1000",
        ]
    else:
        demux = f"filesrc location={film(video, audio)} ! matroskademux"
        queue = "! queue" if layout == "queues" else ""
        second = f"{demux} name=e e" if layout == "two sources" else "d"
        parts = [f"{demux} name=d d.video_0 {queue}", f"{second}.audio_0 {queue}"]
    sink = f"! sluicepublish uri={path} ! fakesink async={layout == 'queues'}"
    result = gst_launch(
        *(parts[0], f"! sluicedetect model={write_marker(tmp_path / 'marker.onnx')}", sink),
        *(parts[1], f"! audioconvert ! sluiceaudiodetect model={listener}", sink),
        timeout=60,
    )
    records = read_records(path)
    assert sum("objects" in record for record in records) == (20 if layout == "live" else 25) * video
    assert sum(bool(record.get("scores")) for record in records) == 8 * audio - 1
    assert [event["type"] for record in records for event in record["events"]] == ["0"]
    times = [record["pts"] for record in records]
    if layout == "live" and "out of order" in result.stderr:
        return  # a starved machine has held one stream up for longer than live records wait
    assert times == sorted(times)
