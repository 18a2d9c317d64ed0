"""Mixed JSON, regular expression and zlib work: mixed.py CPU_SECONDS."""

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
    while time.process_time() < float(sys.argv[1]):
        work()


main()
