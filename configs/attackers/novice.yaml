# Loud. It comes in by a guessed password, and its one exploit fits no host that faces the outside, so revoking the
# credentials shuts it out.
name: novice
stops: 1
actions:
  - port_scan
  - guess
  - guess
  - guess
  - login
  - {do: backdoor, method: key}
  - port_scan
  - {do: exploit, method: header_injection}
  - login
  - {do: backdoor, method: key}
  - guess
  - login
  - escalate
  - port_scan
