# Its web shells outlive a revocation. It has one address, so the blacklist shuts it out.
name: experienced
stops: 2
actions:
  - ping_scan
  - exploit
  - {do: guess, tries: 12}
  - login
  - {do: backdoor, method: web_shell}
  - ping_scan
  - exploit
  - login
  - {do: backdoor, method: web_shell}
  - guess
  - login
  - escalate
  - ping_scan
  - sql_injection
  - login
  - {do: backdoor, method: key}
  - ping_scan
  - exploit
  - login
