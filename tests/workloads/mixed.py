"""Mixed JSON, regular expression and zlib work: mixed.py CPU_SECONDS. Prints its turns a second."""

import json
import re
import sys
import time
import zlib


def work() -> int:
    text = json.dumps([{"number": index, "digits": str(index) * 5} for index in range(2000)])
    matches = re.findall(r'"digits": "(\d+)"', text)
    return len(json.loads(text)) + len(matches) + len(zlib.decompress(zlib.compress(text.encode())))


def main() -> None:
    start, turns = time.monotonic(), 0
    while time.process_time() < float(sys.argv[1]):
        work()
        turns += 1
    sys.stdout.write(f"{turns / (time.monotonic() - start)}\n")


main()
