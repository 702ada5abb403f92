"""Walks a student's path on the Windows builds of Python and torch, under Wine.
It is Wine, not Windows: consoles, file locking and virus scanners may differ.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from student_path import ROOT, parser_for, walk_all
from student_python import StepError, StudentPython

from gradeprop.staff.requirements import installed_version

PYTHON_VERSION = "3.12"
COMPILER = "x86_64-w64-mingw32-gcc"
PROGRAMS = {
    "wine": "apt-get install wine wine64",
    "wineserver": "apt-get install wine wine64",
    COMPILER: "apt-get install gcc-mingw-w64-x86-64-win32",
    "micromamba": "install micromamba, the conda client, and put it on PATH",
}
VARIABLES = {
    "WINEDEBUG": "-all",
    # Microsoft's C runtime where it lies beside the program, and else Wine's: launchers have none.
    # Without the last two, a new prefix offers to download .NET and a browser.
    "WINEDLLOVERRIDES": "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;mscoree,mshtml=",
    # torch's OpenMP cannot read the processors' layout from Wine.
    "KMP_AFFINITY": "disabled",
    # Wine reads file names by the locale. The Windows side still has its own code page.
    "LC_ALL": "C.UTF-8",
    # Debian's Wine finds its server there, so every program must have the same one.
    "TMPDIR": tempfile.gettempdir(),
}
# Wheels written in Rust import this function, whose library Wine 8 lacks.
RANDOM_BYTES = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID buffer, ULONG size);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T size) {
    return SystemFunction036(buffer, (ULONG)size);
}
"""
IDLE_SECONDS = 120


def main() -> None:
    parser = parser_for(__doc__, ROOT / ".gradeprop/wine")
    parser.add_argument(
        "--torch",
        metavar="VERSION",
        default=installed_version("torch"),
        help="by default the one that handouts pin",
    )
    options = parser.parse_args()
    require_programs()
    try:
        python = windows_python(options.cache.resolve(), options.torch)
    except StepError as error:
        raise SystemExit(str(error)) from None
    sys.exit(0 if walk_all(python, options.assignment) else 1)


def require_programs() -> None:
    missing = [f"  {name}: {remedy}" for name, remedy in PROGRAMS.items() if not shutil.which(name)]
    if missing:
        raise SystemExit("\n".join(["These programs are missing:", *missing]))


def windows_python(cache: Path, torch: str) -> StudentPython:
    print(f"This is Wine, not Windows. Setting up in {cache} (minutes, the first time)", flush=True)
    prefix, venv, finished = cache / "prefix", cache / "venv", cache / "finished"
    variables = VARIABLES | {"WINEPREFIX": str(prefix)}
    wine_version = run("wine", "--version", variables=variables).split()[0]
    base = StudentPython(cache / "python/python.exe", ("wine",), wine_version, variables)
    start_wine(prefix, variables)
    if not finished.exists():
        run("wine", "winecfg", "-v", "win10", variables=variables)
        add_random_bytes(prefix)
        download_python(base.executable.parent)
        base.run("-m", "venv", "--clear", f"Z:{venv}")
        finished.touch()
    python = replace(base, executable=venv / "Scripts/python.exe")
    python.install(f"torch=={torch}")
    return python


def start_wine(prefix: Path, variables: dict[str, str]) -> None:
    """Wine's services outlive the program that starts them, and would hold its pipe open."""
    prefix.mkdir(parents=True, exist_ok=True)
    for command in (["wineserver", f"-p{IDLE_SECONDS}"], ["wine", "wineboot"]):
        subprocess.run(
            command,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def add_random_bytes(prefix: Path) -> None:
    library = prefix / "drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        source = prefix / "random_bytes.c"
        source.write_text(RANDOM_BYTES)
        run(COMPILER, "-shared", "-o", library, source, "-ladvapi32")


def download_python(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    options = ["--yes", "--platform", "win-64", "--override-channels", "--channel", "conda-forge"]
    run("micromamba", "create", "--prefix", folder, *options, f"python={PYTHON_VERSION}")
    # Pure packages land in Linux's layout, and Windows cannot tell that lib from its own Lib.
    shutil.rmtree(folder / "lib", ignore_errors=True)
    # It crashes Wine 8, and `platform` does without it.
    (folder / "DLLs/_wmi.pyd").unlink()


def run(*command: str | Path, variables: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        command, env=os.environ | (variables or {}), capture_output=True, text=True
    )
    if done.returncode:
        raise StepError(f"{command[0]} exited with {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


if __name__ == "__main__":
    main()
