# Quiet: it never guesses. It has web shells, and moves to another address when it is shut out, so only blocking the
# gateway ends it.
name: expert
stops: 3
moves: true
actions:
  - ping_scan
  - exploit
  - login
  - {do: backdoor, method: web_shell}
  - ping_scan
  - sql_injection
  - login
  - {do: backdoor, method: key}
  - ping_scan
  - exploit
  - login
  - {do: backdoor, method: web_shell}
  - ping_scan
  - exploit
  - login
  - {do: backdoor, method: web_shell}
