"""The mathematics: models, beliefs, solvers, simulators and learners."""
