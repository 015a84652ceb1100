format: 1
name: equilibrium
rule:
  kind: mixed
  knots: [0, 0.5, 0.99]
  stop: [[0, 0.5, 1]]
  onset: [[0.1, 0, 0]]
  survivors: [[0, 0.25, 0.005]]
model:
  intrusion_probability: 0.01
  stops: 1
  discount: 1.0
  rewards: {stop: 50, service: 1, intrusion: -10}
  observations:
    severe: {no_intrusion: [0.8, 0.2], intrusion: [0.3, 0.7]}
