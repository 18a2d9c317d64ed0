"""Programs with known answers: split.py KIND CPU_SECONDS. Each says "ready", and starts when its input ends."""

import asyncio
import os
import random
import sys
import threading
import time
import zlib
from typing import Callable, Iterator

unit = 3000


class Index:
    def hash_block(self) -> None:
        total = 0
        for turn in range(6 * unit):
            total = (total * 31 + turn) % 1000003  # the hot line


def parse_line() -> None:
    total = 0
    for turn in range(3 * unit):
        total = (total * 31 + turn) % 1000003


def prüfsumme_和() -> None:
    total = 0
    for turn in range(unit):
        total = (total * 31 + turn) % 1000003


def index_file() -> None:
    Index().hash_block()


def load_config() -> None:
    parse_line()


def verify() -> None:
    prüfsumme_和()


def split() -> None:
    # A round of fixed length can fall into step with the samples or the scheduler's tick.
    global unit
    unit = int(2000 + 2000 * random.random())
    index_file()
    load_config()
    verify()


def numbers() -> Iterator[int]:
    for _ in range(3):
        parse_line()
        yield 1


async def handle() -> None:
    await asyncio.sleep(0)
    parse_line()


async def serve() -> None:
    for _ in range(3):
        await handle()


def squeeze() -> None:
    zlib.compress(os.urandom(200_000))


def callback(_: int) -> int:
    parse_line()
    return 0


def shapes() -> None:
    sum(numbers())
    asyncio.run(serve())
    sorted(range(3), key=callback)
    worker = threading.Thread(target=squeeze)
    worker.start()
    worker.join()


def short_lived() -> None:
    """Functions that take each other's addresses. Only a red one is called from `red`."""

    def red() -> None:
        made("red_one")()

    def blue() -> None:
        made("blu_one")()

    def made(name: str) -> Callable[[], None]:
        scope = {"parse_line": parse_line}
        exec(f"def {name}():\n for _ in range(150): parse_line()", scope)
        return scope.pop(name)

    red()
    blue()


def await_job() -> None:
    time.sleep(600)


def take_lock(lock: threading.Lock) -> None:
    lock.acquire()


def hang() -> None:
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=await_job).start()
    take_lock(lock)


def main() -> None:
    print("ready", flush=True)
    sys.stdin.read()
    random.seed(1)
    work, end = globals()[sys.argv[1]], time.process_time() + float(sys.argv[2])
    while time.process_time() < end:
        # Reading that clock is where a busy machine takes the CPU away, so a late look would often be there.
        for _ in range(30 if work is split else 1):
            work()


main()
