"""Time the game's solvers on the paper's parameters. Name models as arguments, or take the bundled ones."""

import sys
import time

from stoplab import Game, fictitious_play, simulate_game, solve_game
from stoplab.cli.output import table
from stoplab.defender.problem.model_file import load_model


def main(names: list[str]) -> None:
    fictitious_play(Game(load_model("one-stop"), stops=1), 1)  # loads the compiled code
    solve_game(Game(load_model("one-stop"), stops=1))
    rows = []
    for name in names:
        for method, solve in (("minimax", solve_game), ("T-FP", fictitious_play)):
            began = time.process_time()
            found = solve(Game(load_model(name)))
            seconds = time.process_time() - began
            simulated = simulate_game(found.policy, found.attacker)
            rows.append(
                [name, method, f"{found.value:.4f}", f"{found.exploitability:.4f}", f"{seconds:.2f}", simulated]
            )
    print(table(["model", "method", "value", "exploitability", "CPU seconds", "simulated reward"], rows))


if __name__ == "__main__":
    main(sys.argv[1:] or ["three-stops", "three-channels"])
