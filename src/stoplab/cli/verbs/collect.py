import time
from pathlib import Path
from typing import Annotated

import typer

from stoplab.cli import output
from stoplab.cli.options import AttackerName, BaselineModel, Force, Json, Name, Overwrite, Seed, StopActions


def command(
    out: Annotated[Path, typer.Option(help="The trace to write: .csv or .parquet.")],
    attacker: AttackerName = "novice",
    steps: Annotated[int, typer.Option(help="How many steps to record.")] = 1000,
    policy: Annotated[str | None, typer.Option(help="Let this policy, and not chance, time the stops.")] = None,
    model: BaselineModel = None,
    stops: Annotated[int | None, typer.Option(min=1, help="The number of stops. Default: the attacker's.")] = None,
    stop_actions: StopActions = None,
    p: Annotated[float, typer.Option("--p", help="The probability that a step starts an intrusion.")] = 0.01,
    labs: Annotated[int, typer.Option(min=1, max=64, help="Record on this many copies of the lab at once.")] = 1,
    resume: Annotated[bool, typer.Option("--resume", help="Lengthen a finished trace to --steps.")] = False,
    overwrite: Overwrite = False,
    force: Force = False,
    name: Name = "default",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Record labelled steps, about half of them intrusion. Run it again to go on after a kill."""
    from stoplab import attach, collect, load_attacker, load_policy
    from stoplab.emulation.launch import with_copies
    from stoplab.stream.recorder import check_recording

    check_recording(out, [attacker, policy, model], overwrite)
    described, chosen = load_attacker(attacker), policy and load_policy(policy, model)
    with (
        attach(name) as running,
        with_copies(running, labs - 1, output.say) as every,
        output.progress("Steps") as progress,
    ):
        began = time.perf_counter()
        trace = collect(
            every,
            described,
            steps,
            out=out,
            policy=chosen or None,
            stops=stops,
            stop_actions=stop_actions.split(",") if stop_actions else None,
            intrusion_probability=p,
            seed=seed,
            resume=resume,
            overwrite=overwrite,
            force=force,
            progress=progress,
            say=output.say,
        )
        seconds = time.perf_counter() - began
    late = int(trace.late.sum()) if trace.late is not None else 0
    if late > 0.01 * len(trace):
        output.say(
            f"The lab fell behind in {late} steps. They are marked late, and what it could not count is left empty. "
            "If 'stoplab status' shows nothing down, it is overloaded: give it a longer --step or fewer clients."
        )
    values = {"trace": out, "steps": len(trace), "late_steps": late, "seconds": seconds}
    values |= {"episodes": len(trace.bounds()) - 1, "intrusion_steps": int((trace.intrusion == 1).sum())}
    output.result(as_json, values, f"Wrote {out}: {len(trace):,} steps, {late} of them late, in {seconds:.0f} s.")
