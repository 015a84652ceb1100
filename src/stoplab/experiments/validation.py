"""Checking a file of any kind without running anything."""

from pathlib import Path

import stoplab  # whose names load on first use, so a lab is checked without the defender's libraries
from stoplab.common.documents import read_document
from stoplab.common.files import input_file


def validate(file: str | Path) -> tuple[str, str]:
    """The kind of a lab, attacker, model, policy, MDP or trace, and a summary of it. An invalid one is an error."""
    path = input_file(file)
    path = path / "lab.yaml" if path.is_dir() else path
    if path.suffix.lower() in (".csv", ".parquet"):
        trace = stoplab.read_trace(path)
        return "trace", f"{len(trace):,} steps of {', '.join(trace.channels)}"
    keys = {str(key).lower() for key in read_document(path).data}
    if keys & {"hosts", "segments", "clients", "links"}:
        from stoplab.emulation.ids import rules_text

        lab = stoplab.load_lab(path)
        for ids in ("suricata", "snort"):
            rules_text(lab, ids)
        return "lab", f"a gateway and {len(lab.hosts)} hosts in {len(lab.segments)} segments"
    if keys & {"rule", "model"}:
        return "policy", f"{stoplab.load_policy(path).model.stops} stops"
    if keys & {"observations", "intrusion_probability"}:
        model = stoplab.load_model(path)
        return "model", f"{model.stops} stops, on {', '.join(model.channels)}"
    if keys & {"states", "transitions", "costs"}:
        stoplab.load_mdp(path)
        return "MDP", "its probabilities and costs are in order"
    if keys & {"actions", "moves", "pause"}:
        return "attacker", f"{len(stoplab.load_attacker(path).actions)} actions"
    raise stoplab.StoplabError(f"{file} has none of the keys that tell its kind: hosts, actions, observations or rule.")
