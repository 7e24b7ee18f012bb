"""A server with the three built-ins: time to ready, memory, and the price of tokens in a reply."""

import http.client
import json
import time
from statistics import median

from attnserve._classify.job import predict
from attnserve._runtime.loading import open_predictor
from benchmarks import common, servers

_REVIEW = "I expected a dull sequel, but the acting is superb and the ending left me in tears."
TEXTS = {
    "imdb-rnn": _REVIEW,
    "imdb-mixed": _REVIEW,
    "toutiao-rnn": "华为发布新款折叠屏手机，芯片性能大幅提升",
}


def _milliseconds(client: http.client.HTTPConnection, path: str, **body: object) -> float:
    content, started = json.dumps(body).encode() if body else None, time.perf_counter()
    client.request("POST" if body else "GET", path, content)
    response = client.getresponse()
    response.read()
    assert response.status == 200
    return 1000 * (time.perf_counter() - started)


def _lime_milliseconds(model: str, text: str) -> float:
    """At its defaults, over the same model in this process."""
    import numpy as np
    from lime.lime_text import LimeTextExplainer

    predictor = open_predictor(model, "cpu")
    explainer = LimeTextExplainer(char_level=not text.isascii())
    started = time.perf_counter()
    explainer.explain_instance(
        text, lambda texts: np.exp(predict(predictor, [f"{t}." for t in texts]))
    )
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    starts = []
    for _ in range(3):
        started = time.perf_counter()
        with servers.started(servers.ATTNSERVE, pinned=False):
            starts.append(time.perf_counter() - started)
    with servers.started(servers.ATTNSERVE, pinned=False) as server, server.connect() as client:
        at_start, rows = f"{server.memory_mb('VmHWM'):.0f}", []
        for model, text in TEXTS.items():
            # Alternated, so that the machine's drift falls on both alike.
            pairs = [
                [
                    _milliseconds(client, "/classify", model=model, text=text, explain=explain)
                    for explain in (False, True)
                ]
                for _ in range(1000)
            ]
            plain, full = map(median, zip(*pairs, strict=True))
            lime = median(_lime_milliseconds(model, text) for _ in range(3))
            rows.append(
                [
                    model,
                    f"{plain:.2f}",
                    f"{full:.2f}",
                    f"{full / plain:.2f}",
                    f"{lime:.0f}",
                    f"{lime / full:.0f}",
                ]
            )
        for model in TEXTS:
            _milliseconds(
                client, "/classify", model=model, texts=[" ".join([TEXTS[model]] * 12)] * 64
            )
        memory = [at_start, f"{server.memory_mb('VmHWM'):.0f}"]
    common.print_table(
        ["Seconds to ready", "Peak MB when ready", "Peak MB after use"],
        [[f"{median(starts):.2f}", *memory]],
    )
    common.print_table(
        ["Median ms", "Scores only", "With tokens", "Ratio", "LIME", "LIME over ours"], rows
    )


if __name__ == "__main__":
    main()
