"""Reading TLS and SASL settings from a client.properties file, as Kafka's own tools and librdkafka's take it."""

import re
import ssl
from pathlib import Path

import javaproperties

from stoplab.common.documents import read_text
from stoplab.common.errors import StoplabError, choices
from stoplab.stream.kafka.access import LOGIN_MODULES, Access

MAX_BYTES = 2**20
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
CLIENT_CERTIFICATE = ("ssl.keystore.", "ssl.certificate.", "ssl.key.")

# A quoted value may hold anything, so the options are read from left to right.
_JAAS_OPTION = re.compile(r"""(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))""")


def load_access(bootstrap: str, path: str | Path | None = None) -> Access:
    """The way to the brokers at `bootstrap`. With no file, it is plain text and no login."""
    if path is None:
        return Access(bootstrap)
    path = Path(path)
    try:
        settings = javaproperties.loads(read_text(path, MAX_BYTES, "Kafka's settings"))
        return _access(bootstrap, {key: value.strip() for key, value in settings.items()}, path.parent)
    except javaproperties.InvalidUEscapeError:
        raise StoplabError(f"{path} has a backslash before a 'u'. Write each backslash twice.") from None
    except ValueError as error:
        raise StoplabError(f"{path}: {error}") from None


def _access(bootstrap: str, settings: dict[str, str], folder: Path) -> Access:
    protocol = settings.get("security.protocol", "").upper()
    if protocol not in PROTOCOLS:  # Kafka's default, plain text, would hide a misspelt key
        raise ValueError(f"security.protocol must be one of {', '.join(PROTOCOLS)}, with no quotes.")
    tls = protocol.endswith("SSL")
    if tls and (key := next((key for key in settings if key.startswith(CLIENT_CERTIFICATE)), None)):
        raise ValueError(f"{key}: client certificates are not supported. Log in with SASL.")
    return Access(
        bootstrap,
        tls,
        _ca_file(settings, folder) if tls else "",
        settings.get("ssl.endpoint.identification.algorithm", "https").lower() in ("", "none"),
        *(_login(settings) if protocol.startswith("SASL") else ()),
    )


def _ca_file(settings: dict[str, str], folder: Path) -> str:
    if "ssl.truststore.certificates" in settings or "ssl.ca.pem" in settings:
        raise ValueError("put the certificates into a PEM file of their own, and name it in ssl.truststore.location.")
    if not (named := settings.get("ssl.truststore.location") or settings.get("ssl.ca.location")):
        return ""
    path = (folder / Path(named).expanduser()).resolve()
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise ValueError(
            f"{path} holds no PEM certificate. If it is a Java trust store, export it: "
            "keytool -list -rfc -keystore STORE > ca.pem"
        ) from None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}.") from None
    return str(path)


def _login(settings: dict[str, str]) -> tuple[str, str, str]:
    mechanism = (settings.get("sasl.mechanism") or settings.get("sasl.mechanisms", "")).upper()
    if mechanism not in LOGIN_MODULES:
        raise ValueError(f"sasl.mechanism is missing or not supported. {choices('', LOGIN_MODULES)}")
    options = {
        name: re.sub(r"\\(.)", r"\1", "".join(spellings))
        for name, *spellings in _JAAS_OPTION.findall(settings.get("sasl.jaas.config", ""))
    }
    username, password = (settings.get(f"sasl.{key}") or options.get(key) for key in ("username", "password"))
    if not username or not password:
        raise ValueError("give a username and a password, in sasl.jaas.config or in sasl.username and sasl.password.")
    return mechanism, username, password
