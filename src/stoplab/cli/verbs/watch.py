import json
import signal
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stoplab.cli import options, output
from stoplab.common.files import check_outputs
from stoplab.common.units import duration


def command(
    logs: Annotated[list[str], Argument(metavar="LOG...", help="Logs that are being written; - is standard input.")],
    policy: options.PolicyName,
    model: Annotated[str | None, Option(help="The model, for a policy that carries none.")] = None,
    step: Annotated[str | None, Option(help="The length of a step. By default, the policy's own.")] = None,
    cool_down: Annotated[str, Option("--cool-down", "--cooldown", help="The pause after the last stop.")] = "10m",
    state: Annotated[
        Path | None, Option(help="The file for its state. By default, a file in ~/.local/state/stoplab.")
    ] = None,
    from_start: Annotated[
        bool, Option("--from-start", help="Without a saved state, read the logs from their first lines.")
    ] = False,
    once: Annotated[bool, Option("--once", help="Advise on the steps that have ended, and exit.")] = False,
    timezone: options.Timezone = None,
    columns: options.Columns = None,
    seed: options.Seed = 0,
    as_json: Annotated[bool, Option("--json", help="The output is always JSON, a line a step.")] = False,
) -> None:
    """Follow live logs, and print the belief and the stops that a policy would take. It blocks nothing."""
    from stoplab.defender.evaluation.policy_names import load_policy
    from stoplab.watching.watcher import default_state, watch

    if state:  # `watch` itself refuses a file there that is no state
        check_outputs([state, f"{state}.lock"], [*logs, policy, model], overwrite=True)
    halt = threading.Event()
    advice = watch(
        logs,
        load_policy(policy, model),
        step=duration(step) if step else None,
        cool_down=duration(cool_down),
        state=state or default_state(logs, policy),
        from_start=from_start,
        once=once,
        timezone=timezone,
        columns=columns,
        seed=seed,
        halt=halt,
        say=output.say,
    )

    def finish(number: int, frame: object) -> None:
        """End between two steps, so that none is lost or repeated. A second signal ends it at once."""
        halt.set()
        signal.signal(number, signal.default_int_handler)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, finish)
    for line in advice:
        print(json.dumps(line), flush=True)
