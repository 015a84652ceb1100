# When to expel an attacker. A matrix has a row for each state now and a column for each state next.
states: [no attacker, undetected, detected]
actions: [wait, expel]
discount: 0.9

parameters:
  p12: 0.2  # an attacker connects
  p23: 0.3  # the attacker is detected
  c12: 1    # cost of the connection
  c22: 3    # cost of a step undetected
  c23: 2.5  # cost of the step of detection
  c33: 4    # cost of leaving a detected attacker in place
  c31: 2    # cost of expelling

transitions:
  wait:
    - [1 - p12, p12, 0]
    - [0, 1 - p23, p23]
    - [0, 0, 1]
  expel:
    - [1 - p12, p12, 0]
    - [0, 1 - p23, p23]
    - [1, 0, 0]

costs:
  wait:
    - [0, c12, 0]
    - [0, c22, c23]
    - c33
  expel:
    - [0, c12, 0]
    - [0, c22, c23]
    - c31

sensitivity:
  p12: [0.1, 0.5]
  p23: [0.1, 0.5]
  c22: [c12, 3 * c12]
  c23: [2 * c12, 4 * c12]
  c31: [2 * c12, 6 * c12]
