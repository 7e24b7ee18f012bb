"""Type-check and run the TypeScript of the manual against a client generated from a server.

Needs npm and the `dev` extra. In the checkout: `python -m scripts.check_typescript`
"""

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from tests.servers import serving

DOCS = Path(__file__).resolve().parents[1] / "docs/how-to/call-it-from-other-clients.md"


def main() -> None:
    [example] = re.findall(r"```ts\n(.+?)```", DOCS.read_text("utf-8"), re.DOTALL)
    with serving("imdb-rnn") as server, tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.check_output, cwd=folder, text=True, timeout=300)
        url = f"http://127.0.0.1:{server.base_url.port}"
        Path(folder, "package.json").write_text('{"type": "module"}')
        Path(folder, "example.ts").write_text(example.replace("http://127.0.0.1:8000", url))
        packages = ["openapi-typescript@7", "openapi-fetch", "typescript@5"]
        run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", *packages])
        run(["npx", "openapi-typescript", f"{url}/openapi.json", "-o", "attnserve.d.ts"])
        flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"]
        subprocess.run(["npx", "tsc", *flags, "example.ts"], cwd=folder, check=True, timeout=300)
        printed = run(["node", "example.js"])
    assert re.findall(r"positive|negative", printed) == ["positive", "positive", "negative"], (
        printed
    )
    print("The example type-checks, and runs.")


if __name__ == "__main__":
    main()
