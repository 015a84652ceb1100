"""SSH logins, for the clients and the attacker alike."""

import asyncio
from collections.abc import Iterable

import asyncssh

from stoplab.emulation.guest.protocols import PATIENCE

Session = asyncssh.SSHClientConnection


class Typist(asyncssh.SSHClient):
    """Offers passwords in turn on one connection, and remembers the last."""

    def __init__(self, passwords: Iterable[str] = ()) -> None:
        self._passwords = iter(passwords)
        self.last: str | None = None

    def password_auth_requested(self) -> str | None:
        self.last = next(self._passwords, None)
        return self.last


async def log_in(
    source: str | Session, target: str, user: str, proof: Typist | asyncssh.SSHKey, extra: float = 0
) -> Session:
    """From an address of our own, or through a session on another host. It may take `extra` seconds more."""
    typing = isinstance(proof, Typist)
    return await asyncssh.connect(
        target,
        username=user,
        client_factory=(lambda: proof) if typing else None,
        client_keys=None if typing else [proof],
        preferred_auth="password" if typing else "publickey",
        local_addr=(source, 0) if isinstance(source, str) else (),
        tunnel=None if isinstance(source, str) else source,
        known_hosts=None,
        config=None,
        agent_path=None,
        gss_host=None,
        x509_trusted_certs=None,
        connect_timeout=2 * PATIENCE + extra,
    )


async def run(session: Session, command: str) -> str:
    return str((await asyncio.wait_for(session.run(command), 2 * PATIENCE)).stdout).strip()
