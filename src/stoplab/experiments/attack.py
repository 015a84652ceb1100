"""One undefended attack."""

from pathlib import Path

from stoplab.common import engine
from stoplab.emulation.attackers import Attacker
from stoplab.emulation.campaign import ActionResult
from stoplab.emulation.running import RunningLab


def attack(
    running: RunningLab, attacker: str | Path | Attacker, *, seed: int = 0, say: engine.Say = engine.quiet
) -> list[ActionResult]:
    """Reset the lab and run the attacker's list once. What it did stays until the next reset, for you to look at."""
    with running.exclusively():
        running.reset()
        with running.attack(attacker, seed=seed) as campaign:
            told, finished = 0, False
            while not finished:
                finished = campaign.finished(0.1)
                for outcome in campaign.outcomes()[told:]:
                    told += 1
                    verdict = "" if outcome.succeeded else "failed: "
                    say(f"{told:3}  {outcome.action} {' '.join(outcome.hosts)}: {verdict}{outcome.detail}")
            return campaign.outcomes()
