"""The paper's whole experiment: record three attackers, study the recordings, and defend live.

Each stage leaves its files in one folder and is passed over if they are there, so a run that was cut short goes on.
"""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Event
from typing import Any

from stoplab.common import engine
from stoplab.common.errors import StoplabError
from stoplab.common.files import check_outputs, write_text
from stoplab.defender.evaluation.baselines import baseline
from stoplab.defender.evaluation.policy_names import load_policy
from stoplab.defender.problem.fit import check_fit
from stoplab.defender.problem.policy import Policy
from stoplab.defender.problem.policy_file import save_policy
from stoplab.emulation.launch import launch, with_copies
from stoplab.emulation.running import RunningLab
from stoplab.emulation.teardown import down
from stoplab.experiments.collect import collect
from stoplab.experiments.evaluate import evaluate, evaluation_files
from stoplab.experiments.journal import fingerprint
from stoplab.experiments.live import Progress
from stoplab.experiments.reproduction_report import Live, reproduction_sections
from stoplab.experiments.study import ATTACKERS, OURS, Study, recorded_trace, study
from stoplab.reports.page import report_files, write_report
from stoplab.stream.recorder import check_recording

FEWEST_STEPS = 1500  # in all: six episodes of each attacker, two of them held out
RUN_KIND = ".stoplab-run"  # says whether the folder is that of a live run or of a recorded one


@dataclass(frozen=True)
class Reproduction:
    report: Path
    studies: Mapping[str, Study]  # by attacker
    live: Live  # `Evaluation.facts` by attacker and policy


def reproduce(
    lab: str | Path = "paper",
    *,
    out: str | Path = "reproduction",
    policy: str | None = None,
    steps: int = 21_000,
    episodes: int = 20,
    labs: int = 2,
    recorded: bool = False,
    figures: str | None = None,
    name: str = "reproduce",
    seed: int = 0,
    overwrite: bool = False,
    force: bool = False,
    progress: Progress = lambda done, total: None,
    say: engine.Say = engine.quiet,
    **launch_options: Any,
) -> Reproduction:
    """Run the experiment on `labs` copies of a lab, or with `recorded` on the shipped recording and with no lab.

    `policy` is one more to compare. The same call goes on with the run in `out`, and `overwrite` starts afresh.
    """
    folder, kind = Path(out), "recorded" if recorded else "live"
    if steps < FEWEST_STEPS:
        raise StoplabError(f"The experiment needs --steps {FEWEST_STEPS} or more.")
    _check_folder(folder, kind, figures, [lab, policy], overwrite)
    # A mistake in the policy shows now, and not after the recording.
    given = load_policy(policy, "three-channels") if policy and policy != "ppo" else None
    with ExitStack() as held:
        running: Sequence[RunningLab] = []
        if not recorded:
            held.enter_context(engine.lock(f"reproduce-{name}", "It is running already. Give this one another --name."))
            if (marker := folder / ".running").exists() and marker.read_text(encoding="utf-8") == name:
                down(name)  # left by a run that was killed
            first = held.enter_context(launch(lab, name=name, seed=seed, say=say, **launch_options))
            write_text(marker, name)
            held.callback(marker.unlink)
            running = held.enter_context(with_copies(first, labs - 1, say))
        if given:
            check_fit(given.model, running[0].provenance if running else recorded_trace("novice").conditions, force)
        write_text(folder / RUN_KIND, kind)
        traces, studies = {}, {}
        for index, attacker in enumerate(ATTACKERS):
            if recorded:
                traces[attacker] = recorded_trace(attacker)
                continue
            say(f"Recording the {attacker}")
            options: dict[str, Any] = {"out": folder / f"{attacker}.csv", "seed": seed + index, "progress": progress}
            traces[attacker] = collect(running, attacker, -(-steps // 3), resume=True, overwrite=overwrite, **options)
        for attacker in ATTACKERS:
            say(f"Identifying, solving and comparing for the {attacker}")
            studies[attacker] = study(traces, attacker, policy, seed)
            save_policy(studies[attacker].policies[OURS], folder / f"{attacker}-policy.yaml")
        live = defend(running, folder, studies, episodes, policy, seed, say) if running and episodes else {}
    report = folder / "report.html"
    write_report(report, "Intrusion prevention through optimal stopping", reproduction_sections(studies, live), figures)
    return Reproduction(report, studies, live)


def _check_folder(folder: Path, kind: str, figures: str | None, inputs: list[Any], overwrite: bool) -> None:
    files = report_files(folder / "report.html", figures)
    files += [folder / f"{attacker}-policy.yaml" for attacker in ATTACKERS]
    if kind == "live":
        for attacker in ATTACKERS:
            check_recording(folder / f"{attacker}.csv", inputs, overwrite)
            for live in (folder / f"live-{attacker}-{label}" for label in (OURS, "extra", "ips")):
                files += [*evaluation_files(live), live / "summary.json"]
    check_outputs([*files, folder / RUN_KIND], inputs, overwrite=True)
    ours = (folder / RUN_KIND).exists() and (folder / RUN_KIND).read_text(encoding="utf-8") == kind
    # No other command leaves these two side by side.
    ours |= kind == "live" and (folder / "novice.csv").exists() and (folder / "novice-policy.yaml").exists()
    check_outputs(files, overwrite=overwrite or ours)


def defend(
    labs: Sequence[RunningLab],
    folder: Path,
    studies: Mapping[str, Study],
    episodes: int,
    extra: str | None = None,
    seed: int = 0,
    say: engine.Say = engine.quiet,
) -> Live:
    """Play our policy, the IPS alone and any extra policy live. Returns `Evaluation.facts` by attacker and policy."""
    idle: SimpleQueue[RunningLab] = SimpleQueue()
    for lab in labs:
        idle.put(lab)
    halted = Event()

    def check(done: int, total: int) -> None:
        if halted.is_set():
            raise StoplabError("The run was interrupted.")

    def play(attacker: str, label: str, policy: Policy) -> dict[str, Any]:
        out = folder / f"live-{attacker}-{label}"
        asked = fingerprint(policy, [episodes, seed, len(studies[attacker].trace)])
        summary = out / "summary.json"
        if not asked or not summary.exists() or json.loads(summary.read_text())["asked"] != asked:
            lab = idle.get()
            try:
                say(f"Defending live: {episodes} episodes of {policy.name} against the {attacker}")
                options: dict[str, Any] = {"out": out, "seed": seed, "overwrite": True, "force": True}
                done = evaluate(lab, policy, attacker, episodes, progress=check, **options)
            finally:
                idle.put(lab)
            write_text(summary, json.dumps(done.facts() | {"asked": asked}, indent=1))
        return dict(json.loads(summary.read_text()))

    runs = [(attacker, OURS, each.policies[OURS]) for attacker, each in studies.items()]
    if extra and extra != "ips":
        runs += [(name, "extra", each.policies[extra]) for name, each in studies.items() if extra in each.policies]
    runs += [(attacker, "ips", baseline("ips", each.found.model)) for attacker, each in studies.items()]
    results: dict[str, dict[str, dict[str, Any]]] = {attacker: {} for attacker in studies}
    with ThreadPoolExecutor(len(labs)) as pool:
        try:
            for (attacker, _, policy), facts in zip(runs, pool.map(lambda run: play(*run), runs), strict=True):
                results[attacker][policy.name] = facts
        finally:
            halted.set()
    return results
