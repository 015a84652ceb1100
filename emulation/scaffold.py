"""The folder from which a user makes a lab of their own."""

import json
import re
from pathlib import Path

from stoplab.common.bundled import locate
from stoplab.common.documents import read_document
from stoplab.common.files import check_outputs, write_text
from stoplab.emulation.attackers import Attacker
from stoplab.emulation.topology import Lab, lab_file, load_lab

RULES = """\
# Your own rules, beside the bundled ones. Priorities 1 and 2 are severe. For example:
# alert tcp any any -> any 80 (msg:"WEB backup file"; content:"/backup.tar"; priority:1; sid:1000001; rev:1;)
"""


def init(folder: Path, source: str | Path = "small", overwrite: bool = False) -> list[Path]:
    """Write a lab, an attacker, a rule file, and the JSON Schemas with which an editor checks the first two."""
    lab, origin = load_lab(source), lab_file(source)
    text = origin.read_text(encoding="utf-8-sig")
    files, rules = {}, (*lab.rules.both, *lab.rules.suricata, *lab.rules.snort)
    if "rules" in read_document(origin).data:
        for path in rules:
            if path.resolve().is_relative_to(origin.resolve().parent):
                files[str(path.resolve().relative_to(origin.resolve().parent))] = path.read_text(encoding="utf-8-sig")
    else:
        text, files["local.rules"] = f"{text.rstrip()}\n\nrules:\n  both: [local.rules]\n", RULES
    check_outputs([folder / "lab.yaml"], [origin], overwrite)  # a loop of links cannot be resolved
    name = re.sub(r"^[^a-z]+|[^a-z0-9-]", "", folder.resolve().name.lower().replace("_", "-"))[:30] or "mine"
    for kind, schema, content in (
        ("lab", Lab, text),
        ("attacker", Attacker, locate("attacker", "novice").read_text(encoding="utf-8")),
    ):
        # The opening comment describes the original.
        content = re.sub(r"\A(#.*\n)+", "", re.sub(r"(?m)^name:.*$", f"name: {name}", content))
        files[f"{kind}.yaml"] = f"# yaml-language-server: $schema={kind}.schema.json\n{content}"
        files[f"{kind}.schema.json"] = json.dumps(schema.model_json_schema(), indent=1) + "\n"
    check_outputs([folder / file for file in files], [origin, *rules], overwrite)
    for file, content in files.items():
        write_text(folder / file, content)
    return [folder / file for file in sorted(files)]
