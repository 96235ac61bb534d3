"""A program that gives its arguments as replies: scripted.py PROTOCOL LOG REPLY...

It takes the next one for each move. `hang`, `crash` and `chatter` are things to do instead.
A reply `COMMAND: TEXT` is instead the answer to that GTP command, whenever it comes.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

protocol, log, *replies = sys.argv[1:]
fixed = dict(reply.split(": ", 1) for reply in replies if ": " in reply)
replies = [reply for reply in replies if ": " not in reply]


def note(text):
    with Path(log).open("a") as file:
        print(text, file=file)


def say(text):
    sys.stdout.buffer.write(text.encode("latin-1").decode("unicode_escape").encode("latin-1"))
    sys.stdout.flush()


note(f"pid {os.getpid()}")
for line in sys.stdin:
    note(line.strip())
    word = line.split()[0]
    if word in ("quit", "END"):
        break
    if line.strip() in fixed:
        say(f"{fixed[line.strip()]}\n\n")
        continue
    if "genmove" not in word and word not in ("BEGIN", "TURN", "DONE", "PLAY"):
        say(
            "=\n\n"
            if protocol == "gtp"
            else {"START": "OK\n", "RESTART": "UNKNOWN\n"}.get(word, "")
        )
        continue
    reply = replies.pop(0) if replies else "hang"
    if reply == "crash":
        sys.exit("out of stones")
    while reply == "chatter":
        say("MESSAGE thinking\n")
    if reply == "hang":
        note(f"pid {subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)']).pid}")
        time.sleep(99)
    say(f"{reply}\n\n")
