# Three stops. Severe alerts are negative binomial: mean 1.5 and shape 2 when quiet, mean 5 and shape 3 in an
# intrusion. The last entry takes the tail.
format: 1
intrusion_probability: 0.01
stops: 3
discount: 1.0
rewards: {stop: 50, service: 1, intrusion: -10}
observations:
  severe:
    no_intrusion: [0.326531, 0.279883, 0.179925, 0.102814, 0.0550791, 0.0283264, 0.0141632, 0.00693708, 0.00334466,
      0.0015927, 0.000750842, 0.000351043, 0.000162984, 7.522e-05, 3.454e-05, 2.893e-05]
    intrusion: [0.0527344, 0.098877, 0.123596, 0.128746, 0.120699, 0.105612, 0.08801, 0.0707223, 0.0552518,
      0.0422062, 0.0316547, 0.0233813, 0.0170489, 0.0122949, 0.00878204, 0.020383]
