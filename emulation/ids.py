"""The two IDS engines: their images, their command lines and the rules that they are given."""

import os
from pathlib import Path

from stoplab import configs, engine
from stoplab.emulation.guest.layout import IDS_FOLDER
from stoplab.emulation.record import Ids
from stoplab.emulation.topology import Lab
from stoplab.errors import StoplabError

SNORT_VARIABLE = "STOPLAB_SNORT_IMAGE"
MAX_RULE_BYTES = 64 * 2**20

COMMANDS = {
    "suricata": f"suricata -c {IDS_FOLDER}/suricata.yaml -q 0 -k none --runmode workers --init-errors-fatal",
    "snort": f"snort -c {IDS_FOLDER}/snort.lua -l {IDS_FOLDER} -Q --daq nfq -i 0 -k none --daq-batch-size 1",
}


def snort_image() -> str:
    """Any image with Snort 3 and its nfq module will do."""
    return os.environ.get(SNORT_VARIABLE) or "ciscotalos/snort3:latest"


def choose_ids(asked: str, say: engine.Say = engine.quiet) -> str:
    """``auto`` is Snort wherever its image is present or can be pulled, and else Suricata."""
    if asked != "auto":
        return asked
    if engine.obtain_image(snort_image()):
        say(f"The IDS is Snort, from the image {snort_image()}")
        return "snort"
    say(f"The IDS is Suricata: the Snort image {snort_image()} is not here and cannot be pulled")
    return "suricata"


def require_snort() -> str:
    if not engine.obtain_image(snort_image()):
        raise StoplabError(
            f"The Snort image {snort_image()} is not here and cannot be pulled. "
            f"Name one that you have in {SNORT_VARIABLE}, or use --ids suricata."
        )
    return snort_image()


def command(ids: Ids) -> list[str]:
    """Start the engine once the gateway's agent has laid out its files, of which the pipe for alerts is the last."""
    wait = f"until [ -p {IDS_FOLDER}/alert_fast.txt ]; do sleep 0.02; done; echo $$ > {IDS_FOLDER}/pid"
    return ["sh", "-c", f"{wait}; PATH=$PATH:/home/snorty/snort3/bin; exec {COMMANDS[ids]}"]


def rules_text(lab: Lab, ids: Ids) -> str:
    bundled = [configs.FOLDER / "rules" / "lab.rules"] if lab.rules.bundled else []
    return "\n".join(map(_read, [*bundled, *lab.rules.both, *getattr(lab.rules, ids)]))


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_RULE_BYTES:
            raise StoplabError(f"{path} is over the limit of {MAX_RULE_BYTES >> 20} MiB for a rule file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StoplabError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise StoplabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
