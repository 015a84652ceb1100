"""The Docker engine: the connection, the labels that mark what is ours, and image builds."""

import getpass
import hashlib
import io
import os
import shutil
import ssl
import subprocess
import tarfile
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import docker
import filelock
import requests
from docker import auth
from docker.credentials import StoreError
from docker.errors import APIError, DockerException, ImageNotFound

from stoplab.common.errors import StoplabError

OWNER_LABEL = "stoplab.owner"  # on everything that we start: whose it is
LAB_LABEL = "stoplab.lab"  # on a lab's containers: the lab's name
LAUNCH_LABEL = "stoplab.launch"  # which launch of that name
ON_CLUSTER_LABEL = "stoplab.on-cluster"  # there if the lab needs this engine's Kafka and Spark
NODE_LABEL = "stoplab.node"  # the container's name within its lab

BASE_NAME = ("stoplab-base", "trixie")
BASE_IMAGE = ":".join(BASE_NAME)
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
PROGRESS_SECONDS = 3

Say = Callable[[str], None]


def quiet(message: str) -> None:
    """The `Say` that drops progress messages."""


def owner() -> str:
    """Whose labs and cluster these are. STOPLAB_OWNER keeps apart two people, or test runs, on one account."""
    return os.environ.get("STOPLAB_OWNER") or _account()


def _account() -> str:
    return str(os.getuid()) if hasattr(os, "getuid") else getpass.getuser()


@cache
def client() -> docker.DockerClient:
    try:
        connected = docker.from_env(version="auto", timeout=120, max_pool_size=32)
    except DockerException as error:
        if "PermissionError" in str(error):
            advice = "Join the docker group (sudo usermod -aG docker $USER) and log in again"
        else:
            advice = "Start it, set DOCKER_HOST, or let scripts/demo.sh install one"
        raise StoplabError(f"No Docker engine answers. {advice}.") from error
    # docker-py would send a build every stored login, and fails if a credential helper does. No build needs one.
    connected.api._set_auth_headers = lambda headers: None  # type: ignore[attr-defined]
    return connected


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn the engine's refusals into errors for the user."""
    try:
        yield
    except APIError as error:
        raise StoplabError(f"Docker could not {doing}: {error.explanation}") from error
    except requests.RequestException as error:
        raise StoplabError(f"Docker could not {doing}: the engine stopped answering.") from error


@contextmanager
def lock(name: str, busy: str | None = None) -> Iterator[None]:
    """Keep the owner's other processes out of the block. They wait or, with `busy`, are refused with that message."""
    held = filelock.FileLock(Path(tempfile.gettempdir()) / f"stoplab-{_account()}-{owner()}-{name}.lock", mode=0o600)
    try:
        held.acquire(blocking=not busy, poll_interval=0.02)
    except filelock.Timeout:
        raise StoplabError(busy) from None
    try:
        yield
    finally:
        held.release()


def has_image(tag: str) -> bool:
    with explained(f"look for the image {tag}"):
        try:
            client().api.inspect_image(tag)
        except ImageNotFound:
            return False
    return True


def architecture() -> str:
    """The engine's kind of processor, such as amd64 or arm64."""
    with explained("tell its version"):
        return str(client().version()["Arch"])


def architectures(tag: str) -> list[str]:
    """Those for which an image is built, without pulling it."""
    if has_image(tag):
        return [client().api.inspect_image(tag)["Architecture"]]
    with explained(f"pull {tag}"):
        platforms = client().api.inspect_distribution(tag, _login(tag))["Platforms"]
    return sorted({platform["architecture"] for platform in platforms or ()} - {"unknown"})


def obtain_image(tag: str, say: Say = quiet, size: str | None = None) -> None:
    """Pull the image unless it is here. The engine learns a layer's size only when it begins to download it."""
    if has_image(tag):
        return
    say(f"Pulling the image {tag}{f' ({size})' if size else ''}")
    layers: dict[str, tuple[int, int] | None] = {}  # bytes that have come, and bytes in all
    said = -float("inf")
    with explained(f"pull {tag}"):
        for entry in client().api.pull(tag, stream=True, decode=True, auth_config=_login(tag)):
            if "error" in entry:
                raise StoplabError(f"Docker could not pull {tag}: {entry['error']}")
            status, layer, detail = entry.get("status"), entry.get("id", ""), entry.get("progressDetail", {})
            if status == "Pulling fs layer":
                layers[layer] = None
            elif status == "Download complete":
                layers[layer] = ((known := layers.get(layer) or (0, 0))[1], known[1])
            elif status == "Downloading" and "total" in detail:
                layers[layer] = (detail.get("current", 0), detail["total"])
            if any(layers.values()) and time.monotonic() > said + PROGRESS_SECONDS:
                said = time.monotonic()
                come, total = map(sum, zip(*filter(None, layers.values()), strict=True))
                bound = "" if all(layers.values()) else "at least "
                say(f"  {come / 1e6:,.0f} of {bound}{total / 1e6:,.0f} MB{', unpacking' * (status == 'Extracting')}")
        say(f"  done: {client().api.inspect_image(tag)['Size'] / 1e6:,.0f} MB on disk")


def _login(tag: str) -> dict[str, Any]:
    """The user's login at the image's registry. With a credential helper that fails, public images still come."""
    with suppress(DockerException, StoreError), warnings.catch_warnings(action="ignore"):
        return auth.load_config().resolve_authconfig(auth.resolve_repository_name(tag)[0]) or {}
    return {}


def base_image(say: Say = quiet) -> str:
    """Debian 13, made from Debian's packages where mmdebstrap can run, and else pulled."""
    with lock("base-image"):
        if has_image(BASE_IMAGE):
            return BASE_IMAGE
        say("Making the Debian base image")
        failure = _bootstrap() if shutil.which("mmdebstrap") else "mmdebstrap is not installed."
        if failure:
            try:
                obtain_image("debian:trixie-slim", say)
            except StoplabError as error:
                raise StoplabError(
                    "Cannot get a Debian base image, from a registry or with mmdebstrap. "
                    f"Run scripts/demo.sh, or install mmdebstrap and run this once as root.\n{error}\n{failure}"
                ) from error
            client().api.tag("debian:trixie-slim", *BASE_NAME)
        return BASE_IMAGE


def _bootstrap() -> str | None:
    """Import a minimal Debian. Returns what went wrong, if anything did."""
    unused = ("doc", "man", "info", "locale")
    options = ["--variant=minbase", "--include=ca-certificates", "--dpkgopt=force-unsafe-io"]
    options += [f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in unused]
    options += ["--dpkgopt=path-include=/usr/share/doc/*/copyright", "--dpkgopt=path-include=/usr/share/man/man?"]
    with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
        made = subprocess.run(["mmdebstrap", *options, "trixie", archive.name], capture_output=True, text=True)
        if made.returncode:
            return "\n".join(made.stderr.splitlines()[-5:])
        with explained("import the base image"):
            client().api.import_image_from_file(archive.name, *BASE_NAME)
    return None


def image_tag(name: str, files: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for path, content in sorted(files.items()):
        digest.update(f"{path}\0{len(content)}\0".encode() + content)
    return f"{name}:{digest.hexdigest()[:12]}"


def build_image(name: str, files: Mapping[str, bytes], say: Say = quiet) -> str:
    """Build `files`, one of which is the Dockerfile, unless that very content was built before. Returns the tag.

    The build gets the base image as the argument BASE, and this machine's trusted certificates (SSL_CERT_FILE) as
    ``ca-bundle.crt``, so that it works behind a proxy that intercepts TLS.
    """
    tag = image_tag(name, files)
    if has_image(tag):
        return tag
    arguments = {"BASE": base_image(say)} | {key: os.environ[key] for key in PROXY_VARIABLES if key in os.environ}
    with lock(f"build-{name}"), explained(f"build {name}"):
        if has_image(tag):
            return tag
        say(f"Building the image {name}, which takes a minute or two the first time")
        context = archive_of({**files, "ca-bundle.crt": _trusted_certificates()})
        recent: deque[str] = deque(maxlen=20)
        for entry in client().api.build(
            fileobj=io.BytesIO(context),
            custom_context=True,
            tag=tag,
            buildargs=arguments,
            network_mode="host",
            forcerm=True,
            decode=True,
        ):
            recent.append(entry.get("stream", ""))
            if "error" in entry:
                raise StoplabError(f"The image {name} did not build: {entry['error']}\n{''.join(recent)}")
            if recent[-1].startswith("Step ") and " RUN " in recent[-1]:
                say(f"  {name}: {' '.join(recent[-1].split()[:2])}")
    return tag


def archive_of(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in sorted(files.items()):
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _trusted_certificates() -> bytes:
    return Path(ssl.get_default_verify_paths().cafile or requests.certs.where()).read_bytes()
