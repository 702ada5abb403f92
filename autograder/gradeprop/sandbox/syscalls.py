"""The system calls that a worker may make. Anything else does not exist for it."""

import errno
import socket

import pyseccomp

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
