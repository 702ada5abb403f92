"""Applying a plan's guards to the calling process, for good."""

import contextlib
import errno
import os
import resource
import site
import socket
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import psutil
import pyseccomp
from landlockpy import AccessFS, Ruleset, Scope

from gradeprop.errors import GradepropError
from gradeprop.files import PACKAGE_FOLDER
from gradeprop.grader_rules.access import MAX_FILE_BYTES, MAX_OPEN_FILES
from gradeprop.sandbox.plan import Plan

_ALLOWED = """
    read write readv writev pread64 pwrite64 lseek close dup dup2 dup3 pipe pipe2 fcntl ioctl
    open openat creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat readlink
    readlinkat getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename
    renameat renameat2 ftruncate fsync fdatasync flock umask sendfile fadvise64
    mmap munmap mremap mprotect madvise msync brk mbind get_mempolicy membarrier
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    sendto recvfrom sendmsg recvmsg shutdown getsockname getpeername getsockopt
    clone fork vfork execve wait4 waitid exit exit_group kill tgkill set_tid_address
    set_robust_list rseq futex arch_prctl restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack pause alarm
    setitimer getitimer nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    getpid getppid gettid getuid geteuid getgid getegid getgroups getpgid getpgrp getrlimit
    getrusage getrandom getcpu sched_yield sched_getaffinity sched_getparam sched_getscheduler
    sched_get_priority_max sched_get_priority_min uname sysinfo
""".split()  # noqa: SIM905

# Landlock does not govern these, so they could spoil the staff's files; but shutil.copy calls them.
_IGNORED = ["chmod", "fchmod", "fchmodat", "utimensat"]
_REFUSED = ["socket", "connect", "bind", "setsid", "setpgid", "symlink", "symlinkat"]
_SOCKET_TYPE_BITS = 0xF


def build_filter() -> pyseccomp.SyscallFilter:
    # ENOSYS makes the C library fall back from a new call, such as clone3, to an old one.
    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.ENOSYS))
    for name in _ALLOWED:
        rules.add_rule(pyseccomp.ALLOW, name)
    for name in _IGNORED:
        rules.add_rule(pyseccomp.ERRNO(0), name)
    for name in _REFUSED:
        rules.add_rule(pyseccomp.ERRNO(errno.EPERM), name)
    rules.add_rule(pyseccomp.ALLOW, "prlimit64", pyseccomp.Arg(0, pyseccomp.EQ, 0))
    # multiprocessing needs stream pairs. A datagram pair could send to any named socket.
    is_stream = pyseccomp.Arg(1, pyseccomp.MASKED_EQ, _SOCKET_TYPE_BITS, socket.SOCK_STREAM)
    rules.add_rule(pyseccomp.ALLOW, "socketpair", is_stream)
    return rules


_MAX_TASKS = 96

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
_WRITE = (
    AccessFS.WRITE_FILE
    | AccessFS.TRUNCATE
    | AccessFS.MAKE_REG
    | AccessFS.MAKE_DIR
    | AccessFS.REMOVE_FILE
    | AccessFS.REMOVE_DIR
    | AccessFS.REFER
)
_SYSTEM_FOLDERS = (
    "/usr/lib",
    "/usr/lib64",
    "/usr/bin",
    "/lib",
    "/lib64",
    "/sys/devices/system/cpu",
)
_SYSTEM_FILES = ("/etc/ld.so.cache", "/etc/localtime", "/proc/cpuinfo", "/dev/urandom")


class Confinement:
    """Prepared once in the fork server, and applied in each worker."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._filter = build_filter()
        self._libraries = {
            path: _READ if Path(path).is_dir() else AccessFS.READ_FILE
            for path in map(os.path.realpath, (*_library_folders(), *_SYSTEM_FILES))
            if Path(path).exists()
        }
        self._max_tasks = _MAX_TASKS + (0 if plan.user else _tasks_of_this_user())
        self._max_data = psutil.Process().memory_info().data + plan.memory_mb * 2**20

    def apply(self, scratch: str) -> None:
        plan = self._plan
        # If the container runs out of memory, the kernel kills this process and not the judge.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        if plan.resource_limits:
            self._limit_resources()
        if plan.landlock:
            self._restrict_files(scratch)
        if plan.user:
            os.setgroups([])
            os.setgid(plan.user)
            os.setuid(plan.user)
        os.umask(0o077)
        if plan.seccomp:
            self._load_filter()
        for path in plan.private:
            _require_unreadable(path)

    def _load_filter(self) -> None:
        try:
            self._filter.load()
        except OSError as error:
            raise GradepropError(
                f"The kernel took no seccomp filter ({error}). That happens in an emulated image, "
                "such as amd64 on Apple silicon: build it with --build-arg BASE=ubuntu:22.04."
            ) from None

    def _limit_resources(self) -> None:
        limits = {
            resource.RLIMIT_DATA: self._max_data,
            resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
            resource.RLIMIT_NOFILE: MAX_OPEN_FILES,
            resource.RLIMIT_NPROC: self._max_tasks,
            resource.RLIMIT_CORE: 0,
        }
        for kind, value in limits.items():
            _, ceiling = resource.getrlimit(kind)
            value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
            resource.setrlimit(kind, (value, value))

    def _restrict_files(self, scratch: str) -> None:
        with Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
            for path, access in self._libraries.items():
                rules.allow_path(path, access)
            rules.allow_path(
                os.devnull, AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
            )
            rules.allow_path(scratch, _READ | _WRITE)
            rules.restrict()


def _library_folders() -> set[str]:
    """Named one by one: sys.path can hold a course, through an editable install."""
    installed = [entry for entry in sys.path if entry.endswith(("-packages", "lib-dynload"))]
    # Some installers link each library into place.
    entries = (path for folder in installed for path in Path(folder).glob("*"))
    return {
        *_SYSTEM_FOLDERS,
        *(str(path) for path in entries if path.is_symlink()),
        *installed,
        *site.getsitepackages(),
        sysconfig.get_path("stdlib"),
        str(Path(sys.base_prefix, "lib")),
        str(PACKAGE_FOLDER),
    }


def _tasks_of_this_user() -> int:
    """The kernel's process limit counts every thread that the user has, so add room to grow."""
    processes = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
    own = [info["num_threads"] or 0 for info in processes if os.getuid() in (info["uids"] or ())]
    return 2 * sum(own) + 512


def require_readable(packages: Iterable[str]) -> None:
    """Libraries import parts of themselves late. If that failed, students would pay for it."""
    for package in packages:
        for folder in getattr(sys.modules[package], "__path__", ()):
            try:
                with contextlib.suppress(FileNotFoundError):
                    Path(folder, "__init__.py").open("rb").close()
            except PermissionError:
                raise GradepropError(
                    f"Submissions could not read the library {package}. Install it into this "
                    "Python's site-packages, readable by all users (umask 022)."
                ) from None


def _require_unreadable(path: str) -> None:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError:
        return
    raise GradepropError(
        f"Refusing to run submissions, because they could read {path}. Move it out of Python's "
        "and the system's library folders, into a folder that only you can enter."
    )
