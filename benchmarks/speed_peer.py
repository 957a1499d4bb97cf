# /// script
# dependencies = ["streamdouble==0.3.0"]
# ///
"""Places calls with streamdouble, in an environment of its own: URL, scenario file, calls.

It prints its process id once it is loaded, and starts when it reads a line.
"""

import asyncio
import os
import sys

from streamdouble.api import run_scenario
from streamdouble.scenario import load
from streamdouble.session import SessionConfig

STARTS_PER_S = 47  # Not 50, so that the calls' frames are spread over the 20 ms.


async def main(url: str, file: str, calls: str) -> None:
    scenario, config = load(file), SessionConfig(max_drain_s=0.1)

    async def call(number: int) -> None:
        await asyncio.sleep(number / STARTS_PER_S)
        await run_scenario(url, scenario, config=config)

    print(os.getpid(), flush=True)
    input()
    await asyncio.gather(*map(call, range(int(calls))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
