"""Mixed JSON, regular expression and zlib work: mixed.py CPU_SECONDS.

With - for the time, it works a quarter of a second for each byte of input, and prints its speed.
"""

import json
import os
import re
import sys
import time
import zlib


def work() -> int:
    text = json.dumps([{"number": index, "digits": str(index) * 5} for index in range(2000)])
    matches = re.findall(r'"digits": "(\d+)"', text)
    return len(json.loads(text)) + len(matches) + len(zlib.decompress(zlib.compress(text.encode())))


def work_on_demand() -> None:
    while os.read(0, 1):
        start, turns = time.monotonic(), 0
        while time.monotonic() < start + 0.25:
            work()
            turns += 1
        os.write(1, f"{turns / (time.monotonic() - start)}\n".encode())


def main() -> None:
    if sys.argv[1] == "-":
        return work_on_demand()
    while time.process_time() < float(sys.argv[1]):
        work()


main()
