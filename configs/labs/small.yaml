# Five hosts in two segments. The office is reached only through the DMZ, or by the staff's VPN.
name: small

segments:
  dmz: {reached_from: [outside, vpn]}
  office: {reached_from: [dmz, vpn]}

hosts:
  web: {segment: dmz, services: [http], weaknesses: [command_injection]}
  portal: {segment: dmz, services: [http], weaknesses: [weak_password]}
  wiki: {segment: office, services: [http], weaknesses: [header_injection]}
  records: {segment: office, services: [http], weaknesses: [sql_injection]}
  build: {segment: office, services: [http], weaknesses: [weak_password, privilege_escalation]}

links:
  internal: {rate_mbit: 1000}
  external: {rate_mbit: 100, loss: 0.001}

limits: {cpus: 1, memory_mb: 256}

flagging: {alerts: 3, steps: 60}

clients:
  arrivals: 1
  stay: 4
  populations:
    visitors: {share: 3, habits: {http: 20, dead_link: 2, odd_search: 1, admin_page: 0.5, ping: 1}}
    staff: {share: 1, origin: vpn, habits: {ssh: 6, http: 4, ping: 1}}
