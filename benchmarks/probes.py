"""The longest probe, and a short request's time, beside the hardest requests within the limits."""

import argparse
import base64
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks import common
from benchmarks.servers import ATTNSERVE, Server, started

_SIZE = 100_000  # characters in a text


def _requests() -> dict[str, tuple[str, dict, int]]:
    """Each with its path and its number of callers."""
    chance = random.Random(0)
    texts = {
        "a.a.a. and then @": "a." * (_SIZE // 2 - 1) + "@",
        "Tags": "a</b>" + "<b>" * (_SIZE // 3 - 2),
        "Different tags": "".join(f"<p x={n}>" for n in range(9999)) + "a</p>",
        "Entities": "".join(f"&#{chance.randrange(0x4E00, 0x9FFF)};" for _ in range(_SIZE // 8)),
        "Base64": base64.b64encode(chance.randbytes(_SIZE * 3 // 4)).decode(),
        "Korean": " ".join(chr(chance.randrange(0xAC00, 0xD7A3)) * 4 for _ in range(_SIZE // 5)),
        "Mail headers": "From: a\n> b wrote:\n" * (_SIZE // 19),
    }
    found = {name: ("/classify", {"text": text}, 1) for name, text in texts.items()}
    found["4 MB of line breaks"] = "/classify", {"texts": ["<p>" * 33_000 + "a"] * 40}, 1
    found["Too many tokens"] = "/classify", {"texts": [texts["Base64"]] * 40}, 1
    found["Occlusion"] = "/explain", {"text": "my card was late " * 6, "occlusion": True}, 12
    return found


def _call(server: Server, path: str, body: dict | None = None) -> tuple[int, float]:
    """Its status and its milliseconds, on a new connection as a probe would come."""
    content = body and json.dumps(body, ensure_ascii=False).encode()
    with server.connect() as client:
        started = time.perf_counter()
        client.request("POST" if body else "GET", path, content)
        (reply := client.getresponse()).read()
        return reply.status, 1000 * (time.perf_counter() - started)


def _beside(server: Server, path: str, body: dict, callers: int) -> list[str]:
    probes, shorts = [], []
    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(_call, server, path, body) for _ in range(2 * callers - 1)]
        while not all(call.done() for call in calls):
            probes.append(_call(server, "/readyz")[1])
            shorts.append(_call(server, "/classify", {"text": "Where is my card?"})[1])
            time.sleep(0.01)
    status, spent = max(call.result() for call in calls)
    return [f"{status} in {spent:,.0f}", f"{max(probes):.0f}", f"{median(shorts):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    for model in parser.parse_args().models:
        with started([*ATTNSERVE, model]) as server:
            alone = median(
                _call(server, "/classify", {"text": "Where is my card?"})[1] for _ in range(9)
            )
            rows = [[name, *_beside(server, *request)] for name, request in _requests().items()]
        headers = [
            f"{model.stem}, ms",
            "Its reply",
            "Longest probe",
            f"Short text (alone {alone:.1f})",
        ]
        common.print_table(headers, rows)


if __name__ == "__main__":
    main()
