"""The files that the IDS reads, for either engine."""

import re
from collections.abc import Mapping

from stoplab.emulation.layout import IDS_FOLDER, IDS_LINKS, PROBE_SOURCE, PROBE_TARGET

PROBE_SID = 999_999_999
# A probe's port tells which step it closes. One more port asks only which rules are loaded.
STEP_PORTS = range(10_000, 30_000)
QUERY_PORT = 9_999

NETWORKS = {"HOME_NET": "10.70.0.0/16", "EXTERNAL_NET": "any"}
NETWORKS |= {f"{kind}_SERVERS": "10.70.0.0/16" for kind in ("HTTP", "SMTP", "SQL", "DNS", "TELNET", "FTP", "SSH", "DC")}
PORT_GROUPS = {"HTTP_PORTS": "[80,8080]", "FILE_DATA_PORTS": "[80,8080]", "SSH_PORTS": "22", "FTP_PORTS": "21"}
PORT_GROUPS |= {"SHELLCODE_PORTS": "!80", "ORACLE_PORTS": "1521", "SIP_PORTS": "5060"}

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def classes(text: str) -> dict[str, tuple[str, int]]:
    """Each classtype's description and priority, from a classification.config."""
    found = re.findall(r"^config classification:\s*([\w-]+),\s*(.*?),\s*(\d+)\s*$", text, re.MULTILINE)
    return {name: (description, int(priority)) for name, description, priority in found}


def active_rules(given: str, ids: str, dropped: set[int], known: Mapping[str, tuple[str, int]], generation: int) -> str:
    """The given rules, those of the `dropped` priorities made to drop, and a probe's rule that names the generation."""
    verb = "block" if ids == "snort" else "drop"  # Snort's own drop lets the sender's next try through
    lines = [
        verb + line.lstrip().removeprefix("alert") if dropped and _priority(line, known) in dropped else line
        for line in given.replace("\\\n", " ").split("\n")
    ]
    options = f'msg:"probe"; dsize:5; sid:{PROBE_SID}; rev:{generation};'
    return "\n".join([*lines, f"alert udp {PROBE_SOURCE} any -> {PROBE_TARGET} any ({options})", ""])


def _priority(line: str, known: Mapping[str, tuple[str, int]]) -> int | None:
    if not re.match(r"\s*alert\s", line):
        return None
    options = dict(re.findall(r"[(;]\s*(priority|classtype)\s*:\s*([\w-]+)", _QUOTED.sub("", line)))
    if options.get("priority", "").isdigit():
        return int(options["priority"])
    return known.get(options.get("classtype", ""), ("", 3))[1]


def suricata_config() -> str:
    addresses, ports = (
        ", ".join(f'{name}: "{value}"' for name, value in group.items()) for group in (NETWORKS, PORT_GROUPS)
    )
    # One thread keeps the packets in order, and version 3 of the ring would hold them back to fill its blocks.
    inline = "copy-mode: ips, threads: 1, use-mmap: yes, tpacket-v3: no, ring-size: 4096, defrag: no"
    inbound, outbound = IDS_LINKS
    return f"""%YAML 1.1
---
vars: {{address-groups: {{{addresses}}}, port-groups: {{{ports}}}}}
default-log-dir: {IDS_FOLDER}
rule-files: [{IDS_FOLDER}/active.rules]
classification-file: /etc/suricata/classification.config
reference-config-file: /etc/suricata/reference.config
threshold-file: /dev/null
outputs:
  - fast: {{enabled: yes, filename: alert_fast.txt, append: yes}}
logging:
  default-log-level: warning
  outputs:
    - console: {{enabled: yes}}
stats: {{enabled: no}}
unix-command: {{enabled: no}}
exception-policy: ignore
capture: {{disable-offloading: no}}
af-packet:
  - {{interface: {inbound}, copy-iface: {outbound}, cluster-id: 1, {inline}}}
  - {{interface: {outbound}, copy-iface: {inbound}, cluster-id: 2, {inline}}}
stream: {{inline: auto, drop-invalid: no, midstream: true, checksum-validation: no}}
flow-timeouts:
  tcp: {{new: 10, established: 120, closed: 2, emergency-new: 2, emergency-established: 20, emergency-closed: 1}}
  udp: {{new: 5, established: 10, emergency-new: 1, emergency-established: 2}}
  icmp: {{new: 5, established: 10, emergency-new: 1, emergency-established: 2}}
"""


def snort_config(known: Mapping[str, tuple[str, int]]) -> str:
    nets, ports = (
        ", ".join(f"{name} = '{value}'" for name, value in group.items()) for group in (NETWORKS, PORT_GROUPS)
    )
    listed = ",\n".join(f"{{name = '{n}', text = [[{text}]], priority = {p}}}" for n, (text, p) in known.items())
    return f"""HOME_NET = '{NETWORKS["HOME_NET"]}'
classifications = {{{listed}}}
stream = {{max_flows = 50000}}
stream_ip, stream_icmp, stream_udp, stream_tcp = {{}}, {{}}, {{}}, {{}}
http_inspect = {{}}
binder = {{{{when = {{proto = 'tcp', ports = '80 8080', role = 'server'}}, use = {{type = 'http_inspect'}}}}}}
search_engine = {{detect_raw_tcp = true}}
event_queue = {{max_queue = 15, log = 15, process_all_events = true}}
ips = {{include = '{IDS_FOLDER}/active.rules', variables = {{nets = {{{nets}}}, ports = {{{ports}}}}}}}
alert_fast = {{file = true}}
"""
