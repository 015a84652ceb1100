format: 1
provenance: {version: 0.1.0, step_seconds: 0.25}
intrusion_probability: 0.02
stops: 2
discount: 0.999
rewards:
  table:
    continue: {no_intrusion: 1, intrusion: [-4, -3]}
    stop: {no_intrusion: -2, intrusion: [12, 6]}
regimes:
  initial: [0.75, 0.25]
  quiet: [[0.9, 0.1], [0.3, 0.7]]
  onset: [[1], [1]]
  intrusion: [[1]]
observations:
  severe:
    edges: [0, 1, 10]
    no_intrusion: [[0.9, 0.1, 0], [0.5, 0.4, 0.1]]
    intrusion: [0.2, 0.4, 0.4]
    after_stops:
      - no_intrusion: [[1, 0, 0], [0.7, 0.3, 0]]
        intrusion: [0.4, 0.4, 0.2]
  logins:
    no_intrusion: [[0.8, 0.2], [0.3, 0.7]]
    intrusion: [0.5, 0.5]
