from contextlib import suppress
from pathlib import Path


def on_a_command_line(secret):
    """Whether any process of this machine shows the secret to every user, as `ps` would."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):  # the process has ended
            if secret.encode() in path.read_bytes():
                return True
    return False
