from pathlib import Path
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import Json


def command(
    file: Annotated[str, typer.Argument(help="A lab, attacker, model, policy, MDP or trace.")],
    as_json: Json = False,
) -> None:
    """Check a file without running anything."""
    kind, summary = _check(file)
    output.result(as_json, {"ok": True, "kind": kind, "summary": summary}, f"{file} is a valid {kind}: {summary}.")


def _check(file: str) -> tuple[str, str]:
    import stoplab
    from stoplab.common.bundled import bundled
    from stoplab.common.documents import read_document

    path = (bundled("model") | bundled("attacker") | bundled("lab")).get(file, Path(file))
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
