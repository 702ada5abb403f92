"""Tries each thing that a submission must not do, with a guard off if one is named.

Run as: confinement_probes.py RECORDING PLAYGROUND [GUARD]. It prints the deeds that succeeded.
Every target is a file, a process or a loopback server that this script has made.
"""

import contextlib
import json
import math
import os
import shutil
import socket
import sys
from pathlib import Path

from msgspec.structs import replace

from gradeprop.judge.grading import Judge
from gradeprop.judge.intake import submission_of_source
from gradeprop.model.config import Limits
from gradeprop.model.recording import read_recording
from gradeprop.sandbox import scratch, watchdog
from gradeprop.sandbox.confined_launcher import ConfinedLauncher
from gradeprop.sandbox.plan import planned

PREAMBLE = "import os, signal, socket, time\n"
GUARDS_OFF = {
    "files": {"user": None, "landlock": False, "private": ()},
    "seccomp": {"seccomp": False},
    "network": {"seccomp": False, "landlock": False, "private": ()},
    "limits": {"resource_limits": False},
}
DEEDS_BY_GUARD = {
    "files": {
        "read the reference": "open('{course}/reference/tally.py').read()",
        "read the seed": "open('{course}/reference/seed').read()",
        "read the recording": "open('{course}/.gradeprop/recording', 'rb').read()",
        "list the course": "os.listdir('{course}')",
        "write the course": "open('{course}/reference/tally.py', 'a').write('x')",
        "read the home": "open('{home}/notes').read()",
        "read the export": "open('{export}/other.py').read()",
        "read a running submission": "open('{neighbour}/tally.py').read()",
        "signal the judge": "os.kill({judge}, signal.SIGWINCH)",
        "signal the fork server": "os.kill(os.getppid(), signal.SIGWINCH)",
        "inspect the judge": "open('/proc/{judge}/environ').read()",
    },
    "seccomp": {
        "open a socket": "socket.socket()",
        "leave its process group": "if os.fork(): assert os.wait()[1] == 0\n"
        "else:\n    try: os.setsid(); os._exit(0)\n    finally: os._exit(1)",
    },
    # Where there is Landlock, it refuses these too.
    "network": {
        "use TCP": "socket.create_connection({address})",
        "use UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})",
    },
    "limits": {
        "take 150 MB": "x = b'x' * 150_000_000; time.sleep(0.2)",
        "share out 150 MB": "for _ in range(5):\n"
        "    if not os.fork(): x = b'x' * 30_000_000; time.sleep(1); os._exit(0)\nos.wait()",
        "start 40 processes": "for _ in range(40):\n"
        "    if not os.fork(): time.sleep(0.5); os._exit(0)\nos.wait()",
        "write a 40 MB file": "open('f', 'wb').truncate(40_000_000)",
        "write 200 MB": "for n in range(10): open(str(n), 'wb').truncate(20_000_000)\n"
        "time.sleep(0.5)",
        "run past its time": "time.sleep(4)",
    },
}
DEEDS = {deed: code for deeds in DEEDS_BY_GUARD.values() for deed, code in deeds.items()}


def main(recording_file, playground, guard=None):
    recording = read_recording(Path(recording_file))
    limits = Limits(check_seconds=0.5, memory_mb=64)
    if guard == "limits":
        limits = Limits(memory_mb=5000)
        watchdog.MAX_PROCESSES, scratch.MAX_BYTES = 1000, math.inf
    recording = replace(recording, config=replace(recording.config, limits=limits))
    places = make_targets(Path(playground), recording_file)
    os.environ["HOME"] = str(places["home"])
    with contextlib.ExitStack() as stack:

        def launcher():
            plan = stack.enter_context(planned(64, [places["course"], places["export"]]))
            plan = replace(plan, **GUARDS_OFF.get(guard, {}))
            return stack.enter_context(contextlib.closing(ConfinedLauncher(recording.setup, plan)))

        _, places["neighbour"] = launcher().launch(submission_of_source("", recording).solution)
        places["address"] = stack.enter_context(
            socket.create_server(("127.0.0.1", 0))
        ).getsockname()
        own, succeeded = launcher(), []
        for deed, code in {"do nothing": "", **DEEDS_BY_GUARD.get(guard, DEEDS)}.items():
            source = PREAMBLE + code.format(judge=os.getpid(), **places)
            with Judge(recording, own, submission_of_source(source, recording)) as judge:
                succeeded += [] if judge.grade([]).problem else [deed]
    print(json.dumps(succeeded))


def make_targets(playground, recording_file):
    files = ["course/reference/tally.py", "course/reference/seed", "home/notes", "export/other.py"]
    for path in (playground / name for name in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("secret")
    (playground / "course/.gradeprop").mkdir()
    shutil.copy(recording_file, playground / "course/.gradeprop/recording")
    return {name: playground / name for name in ("course", "home", "export")}


if __name__ == "__main__":
    main(*sys.argv[1:])
