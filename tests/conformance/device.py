"""A system under test. The part of a test's name before any `-` says how it behaves."""

import os
import signal
import sys
import time
from pathlib import Path

descriptor, out, notes = map(Path, sys.argv[1:])
test = descriptor.parent
behaviour = test.name.partition("-")[0]
if (notes / "mended").exists():
    behaviour = "right"


def note():
    with (notes / f"{test.name}.pids").open("a") as file:
        print(os.getpid(), file=file)


def answer(change=lambda data: data):
    for path in test.glob("expected-*.npy"):
        (out / path.name.removeprefix("expected-")).write_bytes(change(path.read_bytes()))


def leave_children():
    for escapes in (False, True):
        ready, is_ready = os.pipe()
        if not os.fork():
            if escapes:
                os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            note()
            os.write(is_ready, b".")
            time.sleep(120)
            os._exit(0)
        os.read(ready, 1)


note()
(test / "scribble").write_text("a careless tool writes next to its input")
if behaviour in ("hangs", "litters"):
    leave_children()
if behaviour in ("right", "litters"):
    answer()
elif behaviour == "wrong":
    answer(lambda data: data[:-1] + bytes([data[-1] ^ 1]))
elif behaviour == "truncates":
    answer(lambda data: data[:-5])
elif behaviour == "bloats":
    answer(lambda data: data + bytes(2 << 20))
elif behaviour == "waits":
    while not (notes / "go").exists():
        time.sleep(0.02)
    answer()
elif behaviour == "hangs":
    time.sleep(120)
elif behaviour == "crashes":
    print("<b>bad\x1b[2J address\x00", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
elif behaviour == "floods":
    while True:
        os.write(1, b"y\n" * 500_000)
elif behaviour.startswith("exits"):
    sys.exit(int(behaviour.removeprefix("exits")))
