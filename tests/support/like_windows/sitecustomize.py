"""On PYTHONPATH, this takes from Linux's Python what Windows lacks, and makes it refuse what Windows refuses.

It is an imitation: `sys.platform`, paths and the libraries' compiled code stay Linux's.
"""

import contextlib
import errno
import fcntl
import mimetypes
import multiprocessing.context
import os
import select
import signal
import stat
import sys
import warnings
import zoneinfo
from pathlib import Path

ABSENT = {
    os: "fork forkpty register_at_fork pread pwrite preadv getuid geteuid getgid getegid getpgid setsid killpg chown "
    "fchmod fdatasync mkfifo getloadavg statvfs wait4 sched_getaffinity sched_setaffinity O_NOFOLLOW O_DIRECTORY",
    signal: "SIGHUP SIGKILL SIGPIPE SIGALRM SIGQUIT SIGUSR1 SIGUSR2 alarm pause setitimer pthread_sigmask",
    select: "poll epoll",
}
real_fsync, real_select = os.fsync, select.select


def fsync(descriptor):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")
    real_fsync(descriptor)


def select_sockets(*arguments):
    for file in (file for files in arguments[:3] for file in files):
        if not stat.S_ISSOCK(os.fstat(file if isinstance(file, int) else file.fileno()).st_mode):
            raise OSError(errno.ENOTSOCK, "An operation was attempted on something that is not a socket")
    return real_select(*arguments)


def refuse_to_move_open_files(event, arguments):
    if event in ("os.rename", "os.remove"):
        paths = {Path(path).resolve() for path in arguments if isinstance(path, str | Path)}
        for link in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if link.readlink() in paths:
                    raise PermissionError(errno.EACCES, "The file is being used by another process")


for module, names in ABSENT.items():
    for name in names.split():
        delattr(module, name)
for name in ("fcntl", "pwd", "grp", "resource", "termios"):
    sys.modules[name] = None
for method in ("fork", "forkserver"):
    del multiprocessing.context._concrete_contexts[method]
multiprocessing.set_start_method("spawn")
os.fsync, select.select = fsync, select_sockets
sys.addaudithook(refuse_to_move_open_files)
zoneinfo.reset_tzpath([])
mimetypes.add_type("text/plain", ".js")  # as many a registry has it
warnings.filterwarnings("error", category=EncodingWarning, module="stoplab")  # the default there is not UTF-8
