"""Times `talkover run` on text cases against the reference agent, from its start to its exit, on SQLite.

uv run python -m benchmarks.text [--cases 1000] [--cap 8] [--perturbed] [--chat] [--fault NAME]
"""

import argparse
import json
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from reference_agent.text import text_routes
from tests.support.cli import rows, talkover
from tests.support.texts import PERTURBED, order_case, serving, text_matrix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--cap", type=int, default=8)
    parser.add_argument("--perturbed", action="store_true", help="run each case under every perturbation")
    parser.add_argument("--chat", action="store_true", help="use the OpenAI-compatible endpoint")
    parser.add_argument("--fault")
    asked = parser.parse_args()
    numbers = [f"{number:06}" for number in random.Random(1).sample(range(10**6), asked.cases)]
    route = {"parameters": {"faults": asked.fault}} if asked.fault else {}
    route |= {"options": {"format": "openai-chat", "model": "reference"}} if asked.chat else {}
    axes = {"perturbation": PERTURBED} if asked.perturbed else {}
    with TemporaryDirectory() as name, serving(text_routes()) as base:
        folder, url = Path(name), base + ("/v1/chat/completions" if asked.chat else "/text")
        (folder / "cases.jsonl").write_text("".join(json.dumps(order_case(n)) + "\n" for n in numbers))
        matrix = text_matrix(url, "cases.jsonl", cap=asked.cap, route=route, **axes)
        (folder / "matrix.json").write_text(json.dumps(matrix))
        start_s = time.monotonic()
        code, output = talkover(folder, "run", "matrix.json", env={"COLUMNS": "110"})
        took_s = time.monotonic() - start_s
        print(output)
        ((judged,),) = rows(folder, "SELECT COUNT(*) FROM call_results WHERE outcome IN ('pass', 'fail')")
    print(
        f"{asked.cases:,} cases, {judged:,} calls judged, cap {asked.cap}: {took_s:.1f} s, exit code {code}"
    )


if __name__ == "__main__":
    main()
