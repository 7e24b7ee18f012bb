"""What a program can see of attnserve, through public interfaces alone.

To record a release, copy `tests/` into its checkout and run there:

    python -m tests.compatibility.observe tests/fixtures/format-1/released.json
"""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import attnserve
from tests.servers import PROGRAM, serving

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
MODELS = ("textrnn-att", "mixed-attention")
COMMANDS = ("serve", "train", "export", "evaluate", "classify", "explain", "inspect", "doctor")
TEXT = 'My "refund"<br>isn’t here: 快递 passwords 1,500.00 👍'
LONG = "please help with my parcel today " * 50 + "refund"
ROWS = "text,label\nmy refund,billing\nlocked out,login\nthe parcel,shipping\nan invoice,login\n"


def _tensor(*texts):
    return [{"name": "text", "datatype": "BYTES", "shape": [len(texts)], "data": list(texts)}]


def _requests(name, version):
    v2 = f"/v2/models/{name}"
    contrast = {"target": "login", "versus": "billing"}
    for path in ("", "/ready", f"/versions/{version}", f"/versions/{version}/ready", "/versions/0"):
        yield v2 + path, None
    yield f"/models/{name}", None
    for body in (
        {"text": TEXT},
        {"text": TEXT, "top_k": 2.0, **contrast},
        {"texts": [LONG, "a"], "explain": False},
        {"texts": ["parcel", "zzz"], "target": "login"},
    ):
        yield "/classify", body | {"model": name}
    yield "/explain", {"model": name, "text": TEXT, "occlusion": True, "phrases": 2}
    yield "/explain", {"model": name, "text": "my refund", "matrices": True}
    yield "/explain", {"model": name, "text": "a parcel", "occlusion": True, **contrast}
    yield f"/hf/{name}", {"inputs": TEXT}
    yield f"/hf/{name}", {"inputs": ["refund", LONG], "parameters": {"top_k": 1}, "options": {}}
    yield f"{v2}/infer", {"inputs": _tensor(TEXT, "parcel"), "id": "7", "parameters": contrast}
    outputs = [{"name": "scores"}, {"name": "token_count"}]
    yield f"{v2}/versions/{version}/infer", {"inputs": _tensor(LONG), "outputs": outputs}


_ANY_MODEL = [
    *((path, None) for path in ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")),
    *((path, None) for path in ("/models", "/v2", "/nowhere", "/classify", "/models/absent")),
    ("/models", {}),
    ("/classify", []),
    ("/classify", {}),
    ("/classify", {"text": "a", "texts": ["a"]}),
    ("/classify", {"txt": "a"}),
    ("/classify", {"text": 1}),
    ("/classify", {"texts": []}),
    ("/classify", {"texts": ["a", 1]}),
    ("/classify", {"texts": ["a", " "]}),
    ("/classify", {"text": "\u200b"}),
    ("/classify", {"text": "a", "top_k": 0}),
    ("/classify", {"text": "a", "top_k": 2.5}),
    ("/classify", {"text": "a", "explain": "no"}),
    ("/classify", {"text": "a", "model": "absent"}),
    ("/classify", {"text": "a", "versus": "absent"}),
    ("/classify", {"text": "a" * 100_001}),
    ("/classify", {"texts": ["a"] * 257}),
    ("/classify", {"texts": ["好" * 70_000] * 3}),
    ("/explain", {"text": "a " * 4001, "occlusion": True}),
    ("/explain", {"text": "a", "phrases": 0}),
    ("/hf/textrnn-att", {"inputs": [" "]}),
    ("/hf/textrnn-att", {"inputs": [1]}),
    ("/hf/textrnn-att", {"inputs": "a", "parameters": {"other": 1}}),
    ("/v2/models/textrnn-att/infer", {"inputs": _tensor("")}),
]


def _reply(reply):
    stages = re.findall(r"(\w+);dur=", reply.headers["server-timing"])
    headers = {name: reply.headers.get(name) for name in ("content-type", "allow")}
    body = reply.json()
    if reply.is_error:  # a list of the fields may grow
        body["error"] = body["error"].partition(" The fields are:")[0]
    return {"status": reply.status_code, "stages": stages, "body": body, **headers}


def _fields(schema):
    return {
        name: {"fields": dict.fromkeys(shape["properties"]), "required": sorted(shape["required"])}
        for name, shape in schema["components"]["schemas"].items()
    }


def routes():
    seen = {}
    with serving(*(FIXTURES / f"{name}.onnx" for name in MODELS), "--device", "cpu") as server:
        versions = {name: server.get(f"/models/{name}").json()["version"] for name in MODELS}
        for path, body in [*(r for m in versions.items() for r in _requests(*m)), *_ANY_MODEL]:
            reply = server.get(path) if body is None else server.post(path, json=body)
            name = f"{path} " + re.sub(r"(.{99}).+(.{60})", r"\1…\2", json.dumps(body))
            assert name not in seen
            seen[name] = _reply(reply)
        seen["/v2 null"]["body"].pop("version")
        for path in ("/", "/docs", "/explorer/main.js", "/metrics"):
            seen[path] = server.get(path).raise_for_status().headers["content-type"]
        schema = server.get("/openapi.json").json()
        series = re.findall(r"^(attnserve\w+(?:{.*})?) ", server.get("/metrics").text, re.MULTILINE)
        seen["series"] = dict.fromkeys(series)
        seen["schemas"] = _fields(schema)
        seen["operations"] = {
            f"{method} {path}": [operation["operationId"], dict.fromkeys(operation["responses"])]
            for path, methods in schema["paths"].items()
            for method, operation in methods.items()
        }
    return seen


def _printed(*words, cwd=None):
    variables = os.environ | {"COLUMNS": "300", "PYTHONPATH": str(Path.cwd())}
    command = [*PROGRAM, *map(str, words)]
    return subprocess.check_output(command, cwd=cwd, env=variables, encoding="utf-8", timeout=120)


def commands():
    seen = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows.csv").write_text(ROWS)
        shutil.copytree(FIXTURES, folder, dirs_exist_ok=True)
        rnn, mixed = (f"{name}.onnx" for name in MODELS)
        for words in (
            ["classify", rnn, TEXT, "--json"],
            ["classify", mixed, TEXT, "--json", "--top-k", "1", "--versus", "login"],
            ["classify", rnn, "--input", "rows.csv", "--evidence", "2"],
            ["classify", mixed, "--input", "rows.csv"],
            ["explain", mixed, "my refund", "--json", "--occlusion", "--matrices"],
            ["evaluate", rnn, "rows.csv", "--json", "--explanations"],
            ["inspect", "rows.csv", "--json"],
        ):
            lines = _printed(*words, cwd=folder).splitlines()
            seen[" ".join(words)] = list(map(json.loads, lines))
        doctor = json.loads(_printed("doctor", rnn, "--json", "--device", "cpu", cwd=folder))
        seen["doctor"] = [dict.fromkeys(doctor), dict.fromkeys(doctor["self_tests"][0])]
    return seen


def flags():
    """Each command's flags, variables and defaults, as its help shows them."""
    pattern = r"(?<![\w-])--[a-z][\w-]+|ATTNSERVE_\w+|\[default: [^\]]+\]"
    return {
        command: dict.fromkeys(re.findall(pattern, _printed(*command.split(), "--help")))
        for command in ("", *COMMANDS)
    }


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    public = [p for p in parameters if not p.name.startswith("_")]
    return {
        p.name: [None if p.kind is p.KEYWORD_ONLY else place, repr(p.default)]
        for place, p in enumerate(public)
    }


def python():
    seen = {}
    for name in attnserve.__all__:
        value = getattr(attnserve, name)
        seen[name] = _parameters(value)
        for method, function in inspect.getmembers(value, inspect.isfunction):
            if not method.startswith("_"):
                seen[f"{name}.{method}"] = _parameters(function)
    for name in MODELS:
        model = attnserve.load(FIXTURES / f"{name}.onnx", device="cpu")
        [long] = model.classify_many([LONG])
        seen[name] = {
            "attributes": [model.name, model.version, model.labels, model.device],
            "classify": model.classify(TEXT, top_k=1).to_dict(),
            "long": [long.score, [token.contribution for token in long.tokens[::30]]],
            "long occlusion": model.explain(LONG, occlusion=True).occlusion[::30],
            "none": model.classify_many([]),
        }
    return seen


PARTS = (routes, commands, flags, python)

if __name__ == "__main__":
    seen = json.dumps({part.__name__: part() for part in PARTS})
    rounded = json.loads(seen, parse_float=lambda number: round(float(number), 6))
    parts = (
        f"{json.dumps(part)}: {{\n"
        + ",\n".join(json.dumps({key: value})[1:-1] for key, value in entries.items())
        + "\n}"
        for part, entries in rounded.items()
    )
    Path(sys.argv[1]).write_text("{" + ",\n".join(parts) + "}\n")
