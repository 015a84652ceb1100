"""The two IDS engines: their images, their command lines and the rules that they are given."""

import os
import re

from stoplab import configs
from stoplab.common import engine
from stoplab.common.documents import read_text
from stoplab.common.errors import StoplabError
from stoplab.emulation.layout import IDS_FOLDER, IDS_LINKS
from stoplab.emulation.record import Ids
from stoplab.emulation.topology import Lab

SNORT_VARIABLE = "STOPLAB_SNORT_IMAGE"
CISCOS_IMAGE = "ciscotalos/snort3:latest"
CISCOS_SIZE = "about 1.8 GB"  # the engine cannot tell an image's size before it pulls it
MAX_RULE_BYTES = 64 * 2**20

COMMANDS = {
    "suricata": f"suricata -c {IDS_FOLDER}/suricata.yaml --af-packet -k none --runmode workers --init-errors-fatal",
    "snort": f"snort -c {IDS_FOLDER}/snort.lua -l {IDS_FOLDER} -Q --daq afpacket -i {':'.join(IDS_LINKS)} -k none "
    "--daq-batch-size 1 --daq-var buffer_size_mb=16",
}


class IdsError(StoplabError):
    """This IDS cannot be used here, though the other one might."""


def snort_image() -> str:
    """Any image with Snort 3 and its afpacket module will do."""
    return os.environ.get(SNORT_VARIABLE) or CISCOS_IMAGE


def obtain_snort(say: engine.Say = engine.quiet, native: bool = False) -> str:
    """Snort's image, pulled if need be. With `native`, one for another kind of processor is refused, and not pulled."""
    image = snort_image()
    try:
        if native and (theirs := engine.architectures(image)) and (ours := engine.architecture()) not in theirs:
            raise StoplabError(f"The image {image} is built for {', '.join(theirs)}, and this engine runs on {ours}.")
        engine.obtain_image(image, say, CISCOS_SIZE if image == CISCOS_IMAGE else None)
    except StoplabError as error:
        raise IdsError(f"{error} You can name another Snort image in {SNORT_VARIABLE}.") from error
    return image


def command(ids: Ids) -> list[str]:
    """Start the engine once it is cabled and the gateway's agent has laid out its files, the pipe for alerts last."""
    ready = f"[ -p {IDS_FOLDER}/alert_fast.txt ] && [ -e {IDS_FOLDER}/cabled ]"
    wait = f"until {ready}; do sleep 0.02; done; echo $$ > {IDS_FOLDER}/pid"
    return ["sh", "-c", f"{wait}; PATH=$PATH:/home/snorty/snort3/bin; exec {COMMANDS[ids]}"]


def causes(log: str) -> str:
    """The lines of an engine's log that say why it ended. Snort buries them in a list of all that it loaded."""
    lines = log.splitlines()
    errors = [line for line in lines if re.match(r"(ERROR|FATAL|Error|E): ", line)]
    return "\n".join(errors[:10] or lines[-15:])


def rules_text(lab: Lab, ids: Ids) -> str:
    bundled = [configs.FOLDER / "rules" / "lab.rules"] if lab.rules.bundled else []
    paths = [*bundled, *lab.rules.both, *getattr(lab.rules, ids)]
    return "\n".join(read_text(path, MAX_RULE_BYTES, "a rule file") for path in paths)
