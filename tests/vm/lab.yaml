# The links are so slow that what an emulated processor adds is small beside them.
name: shaped
segments:
  net: {reached_from: [outside]}
hosts:
  base: {segment: net}
  far: {segment: net, link: far}
  slow: {segment: net, link: slow}
  lossy: {segment: net, link: lossy, limits: {cpus: 0.5, memory_mb: 128}}
links:
  far: {delay_ms: 200}
  slow: {rate_mbit: 0.05}
  lossy: {loss: 0.1}
clients:
  arrivals: 0.1
  populations:
    all: {habits: {ping: 1}}
