# The testbed of Hammar and Stadler's "Intrusion Prevention through Optimal Stopping": a gateway and 30 hosts, 11 of them
# with a weakness. Each segment is reached only through the one before it, or by the staff's VPN.
name: paper

segments:
  dmz: {reached_from: [outside, vpn]}
  office: {reached_from: [dmz, vpn]}
  servers: {reached_from: [office, vpn]}
  vault: {reached_from: [servers, vpn]}

hosts:
  web: {segment: dmz, services: [http], weaknesses: [command_injection]}
  portal: {segment: dmz, services: [http], weaknesses: [weak_password]}
  files: {segment: dmz, services: [ftp], weaknesses: [weak_password]}
  shop: {segment: dmz, services: [http]}
  names: {segment: dmz, services: [dns]}
  mail: {segment: dmz, services: [smtp]}
  chat: {segment: dmz, services: [irc]}
  time: {segment: dmz, services: [ntp]}

  wiki: {segment: office, services: [http], weaknesses: [header_injection]}
  records: {segment: office, services: [http], weaknesses: [sql_injection]}
  printer: {segment: office, services: [snmp, telnet], weaknesses: [weak_password]}
  resolver: {segment: office, services: [dns]}
  desk1: {segment: office}
  desk2: {segment: office}
  desk3: {segment: office}
  desk4: {segment: office}

  build: {segment: servers, weaknesses: [weak_password, privilege_escalation]}
  tickets: {segment: servers, services: [http], weaknesses: [command_injection]}
  metrics: {segment: servers, services: [snmp], weaknesses: [header_injection]}
  database: {segment: servers, services: [postgresql]}
  mirror: {segment: servers, services: [ftp]}
  worker1: {segment: servers}
  worker2: {segment: servers}
  worker3: {segment: servers}

  payroll: {segment: vault, services: [http], weaknesses: [command_injection]}
  backup: {segment: vault, weaknesses: [weak_password, privilege_escalation]}
  ledger: {segment: vault, services: [postgresql]}
  console: {segment: vault, services: [telnet]}
  archive: {segment: vault}
  keys: {segment: vault}

links:
  internal: {rate_mbit: 1000}
  external: {rate_mbit: 100, loss: 0.001, bursts: {loss: 0.01}}

limits: {cpus: 1, memory_mb: 256}

flagging: {alerts: 6, steps: 60}

clients:
  arrivals: 2
  stay: 4
  populations:
    visitors:
      share: 6
      habits: {http: 20, dns: 4, smtp: 1, ntp: 1, irc: 1, ftp: 0.5, dead_link: 2, odd_search: 1, admin_page: 0.5}
    staff:
      share: 2.5
      origin: vpn
      habits: {ssh: 3, http: 6, dns: 2, postgresql: 1, ftp: 0.5, wrong_port: 0.5, ping: 0.5}
    operators:
      share: 1.5
      origin: vpn
      habits: {ssh: 1, snmp: 2, ntp: 2, telnet: 0.5, ping: 1.2, ping_sweep: 0.8}
