"""Rehearses Gradescope: the real setup.sh and run_autograder, at their real paths, in a clean
root file system. It needs Linux, root and debootstrap. Grading runs with no network.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from container import Container
from full_marks import full_marks
from memory import memory_cap, peak_megabytes

from gradeprop.files import unzipped
from gradeprop.recorder.course import Assignment, assignments_of, find_assignment
from gradeprop.staff.publish import publish

# So that a host behind a proxy or a mirror can still install packages inside.
HOST_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt")
HOST_VARIABLES = ("SSL_CERT_FILE", "PIP_CERT", "PIP_INDEX_URL", "http_proxy", "https_proxy")
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MOUNTS = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--course", type=Path, default=Path(__file__).parents[1])
    parser.add_argument("--suite", default="bookworm", help="jammy is Gradescope's own")
    parser.add_argument("--wheels", type=Path, help="a folder with torch's CPU wheel")
    parser.add_argument("--memory-mb", type=int, help="a cap on grading; Gradescope's is 750")
    options = parser.parse_args()
    chosen = [find_assignment(options.course, name) for name in options.names]
    with tempfile.TemporaryDirectory(prefix="rehearsal-") as scratch:
        base = Path(scratch, "base")
        bootstrap(base, options.suite, options.wheels)
        for assignment in chosen or assignments_of(options.course):
            image = Path(scratch, assignment.name)
            subprocess.run(["cp", "-a", base, image], check=True)
            rehearse(assignment, image, Path(scratch, "dist"), options.memory_mb)
            shutil.rmtree(image)


def bootstrap(base: Path, suite: str, wheels: Path | None) -> None:
    command = ["debootstrap", "--variant=minbase", "--include=python3,ca-certificates", suite]
    subprocess.run([*command, base], check=True, stdout=subprocess.DEVNULL)
    for path in HOST_FILES:
        shutil.copy(path, base / path.lstrip("/"))
    if micromamba := shutil.which("micromamba"):
        shutil.copy(micromamba, base / "usr/local/bin")
    for wheel in wheels.glob("torch-*+cpu-*.whl") if wheels else []:
        (base / "wheels/torch").mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, base / "wheels/torch")
        with (base / "wheels/torch/index.html").open("a") as index:
            index.write(f'<a href="{wheel.name}">{wheel.name}</a>\n')


def rehearse(assignment: Assignment, image: Path, out: Path, memory_mb: int | None) -> None:
    folder = publish(assignment, out).folder
    container = Container(image / "autograder", folder / "autograder.zip")
    shutil.copy(container.source / "setup.sh", container.root)
    system_python = (image / "usr/bin/python3").readlink()
    setup = inside(image, ["bash", "/autograder/setup.sh"], has_network=True)
    log = setup.communicate()[0].decode()
    if setup.returncode or "Self-test passed" not in log:
        raise SystemExit(f"{assignment.name}: setup.sh failed\n{log[-3000:]}")
    if (image / "usr/bin/python3").readlink() != system_python:
        raise SystemExit(f"{assignment.name}: setup.sh replaced the system's Python")
    for path in (image / "tmp").iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    total = full_marks(assignment)
    for archive, score in (("handout.zip", 0), ("solution.zip", total)):
        container.upload(unzipped((folder / archive).read_bytes()))
        started = time.monotonic()
        with memory_cap(memory_mb) as cap:
            grading = inside(image, ["/autograder/run_autograder"], has_network=False, prefix=cap)
            peak, results = peak_megabytes(grading), container.results()
        if results["score"] != score or results["extra_data"]["grader_error"]:
            raise SystemExit(f"{assignment.name}: {archive} should score {score}\n{results}")
    seconds = time.monotonic() - started
    print(f"✓ {assignment.name}: 0 and {total:g}, in {seconds:.1f} s and {peak:.0f} MB", flush=True)


def inside(
    image: Path, command: list[str], *, has_network: bool, prefix: Sequence[str] = ()
) -> subprocess.Popen[bytes]:
    environment = {name: os.environ[name] for name in HOST_VARIABLES if name in os.environ}
    if (image / "wheels").exists():
        environment["TORCH_INDEX"] = "file:///wheels"
    namespaces = ["--mount"] if has_network else ["--mount", "--net"]
    return subprocess.Popen(
        [*prefix, "unshare", *namespaces, "sh", "-c", MOUNTS, image, *command],
        env=environment | {"PATH": PATH, "HOME": "/root"},
        stdout=subprocess.PIPE if has_network else subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
    )


if __name__ == "__main__":
    main()
