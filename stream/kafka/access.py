"""How a client reaches a Kafka cluster and logs in. Standard library only: it runs inside the lab's hosts."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

LOGIN_MODULES = {
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
}


@dataclass(frozen=True)
class Access:
    bootstrap: str  # HOST:PORT of one or more brokers, separated by commas
    tls: bool = False
    ca_file: str = ""  # PEM certificates to trust, in place of the system's
    any_hostname: bool = False  # whether a broker's certificate may name another host
    mechanism: str = ""  # of SASL, if the broker asks for a login
    username: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def bundled(cls, bootstrap: str, password: str) -> Self:
        return cls(bootstrap, mechanism="PLAIN", username="stoplab", password=password)

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.mechanism else "") + ("SSL" if self.tls else "PLAINTEXT")

    def for_python(self) -> dict[str, Any]:
        """The arguments of kafka-python's clients."""
        return {
            "bootstrap_servers": self.bootstrap,
            "security_protocol": self.protocol,
            "ssl_cafile": self.ca_file or None,
            "ssl_check_hostname": not self.any_hostname,
            "sasl_mechanism": self.mechanism or None,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    def for_java(self) -> dict[str, str]:
        """The properties of Java's clients. They name no file, so they hold on every worker."""
        properties = {"bootstrap.servers": self.bootstrap, "security.protocol": self.protocol}
        if self.mechanism:
            # For printable text, a JSON string is also a JAAS one.
            username, password = (json.dumps(text, ensure_ascii=False) for text in (self.username, self.password))
            login = f"{LOGIN_MODULES[self.mechanism]} required username={username} password={password};"
            properties |= {"sasl.mechanism": self.mechanism, "sasl.jaas.config": login}
        if self.ca_file:
            certificates = Path(self.ca_file).read_text(encoding="utf-8")
            properties |= {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": certificates}
        if self.any_hostname:
            properties["ssl.endpoint.identification.algorithm"] = ""
        return properties
