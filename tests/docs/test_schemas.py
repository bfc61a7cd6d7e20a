"""The schemas in docs/schemas must say what the product reads and writes.

A parser that meets an unknown key lists those that it knows, and one that meets a bad value says what it
takes. These tests ask it so, and compare.
"""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest
import referencing

from elements.marker_model import write_listeners, write_marker

ROOT = Path(__file__).parents[2]
SCHEMAS = {path.name: json.loads(path.read_text()) for path in (ROOT / "docs/schemas").glob("*.json")}
REGISTRY = referencing.Registry().with_contents(SCHEMAS.items())
UNKNOWN = "nonsense = 1\n"


def part(schema, name=""):
    top = SCHEMAS[f"{schema}.schema.json"]
    return top["$defs"][name] if name else top


def validate(schema, document):
    jsonschema.Draft202012Validator(part(schema), registry=REGISTRY).validate(document)


def keys_of(schema, name="", kind=None):
    """`x-for` limits a key to some decoders, shapes or kinds."""
    keys = part(schema, name)["properties"]
    return {key for key, rules in keys.items() if kind in rules.get("x-for", [kind])}


def listed_keys(message):
    return set(re.search(r"is unknown; .*? (?:has|takes) (.*)", message)[1].split(", "))


def check_values(rules, message):
    """`message` refuses a value of the key. A bound that depends on other keys is not in the schema."""
    if found := re.search(r"must be a number from (\S+) to ([^\s,]+)", message):
        least, most = map(float, found.groups())
        assert rules.get("type") != "string" and "enum" not in rules, message
        assert (rules.get("minimum", least), rules.get("maximum", most)) == (least, most), message
    else:
        choices = set(re.search(r"must be one of (.*), not", message)[1].split(", "))
        # Some decoders take only some of a key's values.
        assert choices == set(rules["enum"]) or ("x-for" in rules and choices < set(rules["enum"])), message


@pytest.mark.parametrize("name", sorted(SCHEMAS))
def test_a_schema_is_one_and_its_defaults_fit(name):
    jsonschema.Draft202012Validator.check_schema(SCHEMAS[name])
    for table in (SCHEMAS[name], *SCHEMAS[name]["$defs"].values()):
        for rules in table.get("properties", {}).values():
            if "default" in rules:
                jsonschema.validate(rules["default"], rules)


# Descriptions


@pytest.fixture
def refusal(sluice, tmp_path):
    def describe(model, text):
        (tmp_path / "given.toml").write_text(text)
        return sluice("inspect", model, "--description", tmp_path / "given.toml", status=1).stderr

    return describe


def tables_and_kinds(schema):
    for name, table in part(schema)["$defs"].items():
        choosers = {"crop": "shape", "features": "kind"}
        chooser = choosers.get(name, "decoder")
        if chooser in table["properties"]:
            for kind in table["properties"][chooser]["enum"]:
                yield name, kind, f'{chooser} = "{kind}"\n'
        else:
            yield name, None, ""


def test_a_descriptions_keys(refusal, tmp_path):
    model = write_marker(tmp_path / "marker.onnx")
    for name, kind, choice in tables_and_kinds("description"):
        head = "" if "decoder" in choice else '[detect]\ndecoder = "boxes"\n'
        message = refusal(model, f"{head}[{name}]\n{choice}{UNKNOWN}")
        assert listed_keys(message) == keys_of("description", name, kind), (name, kind)
    plain = listed_keys(refusal(model, UNKNOWN))
    tables = re.findall(r"\[(\w+)\]", refusal(model, f"[other]\n{UNKNOWN}"))
    assert plain | set(tables) == keys_of("description")


def test_an_audio_descriptions_keys(refusal, tmp_path):
    write_listeners(tmp_path)
    model, audio = tmp_path / "mirror.onnx", "[audio]\nrate = 1000\nwindow = 100\n"
    for name, kind, choice in tables_and_kinds("audio-description"):
        message = refusal(model, audio + ("" if name == "audio" else f"[{name}]\n") + choice + UNKNOWN)
        assert listed_keys(message) == keys_of("audio-description", name, kind), (name, kind)
    plain = listed_keys(refusal(model, UNKNOWN + audio))
    tables = re.findall(r"\[(\w+)\]", refusal(model, f"{audio}[other]\n{UNKNOWN}"))
    assert plain | set(tables) == keys_of("audio-description")


def test_the_values_that_real_models_are_read_with(sluice, refusal, data, wheels):
    """Each key that one of them uses is tried once with a value that no key takes."""
    names = ["retinaface_320", "deimv2_atto_320", "nanodet_m_320", "shufflenet_v2_int8", "deeplabv3_257"]
    names += ["espcn_x3", "silero_vad", "gtcrn_stream"]
    models = [data / f"models/{name}.onnx" for name in names]
    compared = set()
    for model in [*models, wheels / "PP-OCRv6_det_small.onnx", wheels / "hand_landmark_lite.tflite"]:
        inspected = json.loads(sluice("inspect", model, "--json").stdout)
        used = tomllib.loads(inspected["description"])
        schema = "audio-description" if "audio" in used else "description"
        validate(schema, used)
        family = re.search(r'shipped description "(.*?)"', inspected["assumptions"][0])[1]
        for name in used.keys() - {"constants"}:
            for key, rules in part(schema, name)["properties"].items():
                bad = '"nonsense"' if "enum" in rules else "-1e30"
                is_bounded = "enum" in rules or rules.get("type") in ("number", "integer")
                if is_bounded and key in used[name] and (schema, name, key) not in compared:
                    check_values(rules, refusal(model, f'family = "{family}"\n[{name}]\n{key} = {bad}\n'))
                    compared.add((schema, name, key))
    assert len(compared) > 50


def test_a_descriptions_defaults(sluice, tmp_path):
    model = write_marker(tmp_path / "marker.onnx")
    model.with_suffix(".toml").write_text('[detect]\ndecoder = "boxes"\nbox-units = "pixels"\n')
    used = tomllib.loads(json.loads(sluice("inspect", model, "--json").stdout)["description"])
    rules = {(name, key): part("description", name)["properties"][key] for name in used for key in used[name]}
    stated = {place: one["default"] for place, one in rules.items() if "default" in one}
    assert len(stated) > 8
    assert stated == {(name, key): used[name][key] for name, key in stated}


def test_shipped_and_documented_files_fit():
    families = list(ROOT.glob("core/media/descriptions/families/*.toml"))
    texts = [path.read_text() for path in [*families, *ROOT.glob("pipelines/[dl]*/*.toml")]]
    for page in ROOT.glob("docs/**/*.md"):
        blocks = re.findall(r"(?ms)^```toml\n(.*?)^```", page.read_text())
        texts += [block for block in blocks if re.search(r"(?m)^\[", block)]
    assert len(texts) > len(families) > 80
    for document in map(tomllib.loads, texts):
        own = {key: value for key, value in document.items() if key not in ("match", "confirm")}
        if own.keys() & (keys_of("site") - {"version"}):
            validate("site", {"version": 1, "camera": [{"name": "a", "uri": "b"}]} | own)
        elif own.keys() & {"zone", "line"}:
            validate("zones", own)
        else:
            validate("audio-description" if "audio" in own else "description", own)


# The site file, and the zones in it

SITE_TABLES = {
    ("site", ""): "{}" + '[[camera]]\nname = "a"\nuri = "a.mp4"\n',
    ("site", "recording"): "[recording]\n{}" + '[[camera]]\nname = "a"\nuri = "a.mp4"\n',
    ("site", "history"): "[history]\n{}" + '[[camera]]\nname = "a"\nuri = "a.mp4"\n',
    ("site", "camera"): '[[camera]]\nname = "a"\nuri = "a.mp4"\n{}',
    ("site", "stage"): '[[stage]]\nelement = "track"\n{}',
    ("site", "output"): '[[output]]\nuri = "-"\n{}',
    ("zones", "zone"): '[[camera]]\nname = "a"\nuri = "a.mp4"\n[[camera.zone]]\n{}',
    ("zones", "line"): '[[camera]]\nname = "a"\nuri = "a.mp4"\n[[camera.line]]\n{}',
}
ELEMENTS = {"camera": "sluicesrc", "stage": "sluicetrack", "output": "sluicepublish"}


def test_each_table_of_a_site_is_tried():
    assert {(schema, name) for schema in ("site", "zones") for name in part(schema)["$defs"]} < set(
        SITE_TABLES
    )


@pytest.mark.parametrize(("schema", "name"), SITE_TABLES)
def test_a_sites_keys_and_ranges(schema, name, sluice, gst_env, spawn, tmp_path):
    def refusal(line):
        (tmp_path / "site.toml").write_text("version = 1\n" + SITE_TABLES[schema, name].format(line))
        return sluice("run", tmp_path / "site.toml", "--check", env=gst_env, status=1).stderr

    properties = set()
    if name in ELEMENTS:
        inspected = spawn(["gst-inspect-1.0", ELEMENTS[name]], stdout=subprocess.PIPE).communicate()[0]
        properties = set(re.findall(r"(?m)^  ([a-z-]+) *: .*\n +flags:", inspected))
    known = listed_keys(refusal(UNKNOWN))
    assert known - properties <= keys_of(schema, name) <= known
    for key, rules in part(schema, name)["properties"].items():
        if rules.get("type") == "number":
            check_values(rules, refusal(f"{key} = -1\n"))


# Records


def test_the_writers_keys_are_the_schemas():
    """Real records cannot show every key, so this reads those in the code that writes them."""
    writers = ["core/media/records/*.cpp", "core/media/results/json.cpp", "core/media/results/kinds/*.hpp"]
    writers += ["elements/publish/brokers/outbox.cpp"]
    code = "".join(path.read_text() for pattern in writers for path in ROOT.glob(pattern))
    code = re.sub(r"(?m)^ *//.*", "", code)
    written = re.findall(r'"(\w+)":|(?:optional_list\(|optional_table\(|key\(|kRecordKey = )"(\w+)"', code)
    described = {key for name in part("record")["$defs"] for key in keys_of("record", name)}
    assert set(map("".join, written)) == described


def read_records(text):
    records = [json.loads(line) for line in text.splitlines()]
    for record in records:
        validate("record", record)
    return set(re.findall(r'"(\w+)":', text))


def test_real_records_fit(gst_launch, data, catalogue, tmp_path):
    models, media = data / "models", data / "media"
    zone = '[[zone]]\nname = "all"\npoints = [[0, 0], [1, 0], [1, 1], [0, 1]]\nanchor = "centre"\n'
    (tmp_path / "zones.toml").write_text(zone + "inertia = 1\n")
    (tmp_path / "depth.toml").write_text('[input]\nrange = [0, 1]\n[transform]\ndecoder = "depth"\n')
    portrait = f"sluicesrc uri={media}/astronaut.png"
    person = f"{portrait} ! imagefreeze num-buffers=3 ! sluicedetect model={models}/yolox_nano_416.onnx"
    lines = [
        f"{person} inference-interval=2 ! sluicetrack ! sluicezones config={tmp_path}/zones.toml",
        f"{person} ! sluiceclassify model=pose-landmarks object-class=person"
        f" ! sluiceclassify model={models}/person_reid_0288.onnx object-class=person"
        f" ! sluicedetect model={models}/yunet_n_320.onnx object-class=person",
        f"{portrait} ! sluiceclassify model={models}/shufflenet_v2_int8.onnx"
        f" ! sluicesegment model=selfie-segmentation ! sluiceinfer model={models}/vww_96_int8.tflite",
        f"{portrait} ! sluicetransform model={models}/espcn_x3.onnx description={tmp_path}/depth.toml",
        f"sluicesrc uri={media}/word.jpg ! sluicedetect model=ppocr-det"
        " ! sluiceclassify model=ppocr-rec object-class=text",
        f"sluicesrc uri={media}/noisy_speech.wav ! audioconvert"
        f" ! sluiceaudiodetect model={models}/silero_vad.onnx",
    ]
    seen = read_records("".join(gst_launch(f"{line} ! sluicepublish ! fakesink").stdout for line in lines))
    assert {"stages", "predicted", "counts", "closed", "zone", "z", "values", "runners_up"} - seen == set()
    assert {"masks", "tensors", "maps", "rotated", "text", "scores", "start"} - seen == set()


def test_released_and_documented_records_fit(data):
    assert "track" in read_records((data / "released/0.1.0/records.jsonl").read_text())
    examples = re.findall(r"(?ms)^```json\n(.*?)^```", (ROOT / "docs/reference/records.md").read_text())
    assert {"objects", "scores"} < read_records("\n".join(text.replace("\n", "") for text in examples))
    with pytest.raises(jsonschema.ValidationError):
        validate("record", json.loads(examples[0].replace('"label_id"', '"class"')))
