format: 1
provenance: {version: 0.1.0, method: dynamic programming}
name: optimal
rule:
  kind: thresholds
  thresholds: [0.9, 0.6]
model:
  provenance: {step_seconds: 30}
  intrusion_probability: 0.01
  stops: 2
  discount: 1.0
  rewards: {stop: 50.0, service: 1.0, intrusion: -10.0, false_stop: 0.0}
  observations:
    severe:
      no_intrusion: [0.7, 0.2, 0.1]
      intrusion: [0.2, 0.3, 0.5]
