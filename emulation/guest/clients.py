"""The clients' agent: visitors who come and go, and use the hosts' real services once a step while they stay."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from random import Random

import asyncssh

from stoplab.emulation.guest import protocols, ssh
from stoplab.emulation.guest.agent import Agent, in_background
from stoplab.emulation.guest.arrivals import visits
from stoplab.emulation.guest.sensor import Sensor
from stoplab.emulation.layout import CLIENT_NETWORKS, HABITS, can_serve
from stoplab.protos.agent_pb2 import Setup, Status
from stoplab.protos.events_pb2 import ALERTS, LOGINS

PAGES = {
    "http": ["/", "/?page=2", "/search?q=opening%20hours"],
    "dead_link": ["/old/index.html", "/favicon.ico"],
    "admin_page": ["/admin/"],
    # Harmless, and just what the IDS looks for.
    "odd_search": [
        "/search?q=sql%20UNION%20SELECT%20example",
        "/search?q=what%20is%20/etc/passwd",
        "/search?q=red%3Bgreen",
        "/report?run=weekly",
    ],
}
OLD_PORTS = (139, 445, 3306, 3389)


class ClientsAgent(Agent):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.counts: Counter[str] = Counter()
        self.passwords = list(self._first_passwords())  # the one that worked last comes first
        self._started = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(512))
        self._visits: set[asyncio.Task[None]] = set()
        self.targets = {
            (origin, habit): [
                host.address
                for host in setup.hosts
                if origin in host.reached_from and can_serve(habit, host.services, host.own_image)
            ]
            for origin in CLIENT_NETWORKS
            for habit in HABITS
        }
        in_background(lambda: self._loop.run_until_complete(self._run()))

    def describe(self, status: Status) -> None:
        status.arrivals, status.requests, status.served = (self.counts[key] for key in ("came", "asked", "served"))

    def reset(self) -> None:
        self.counts = Counter()
        self.passwords = list(self._first_passwords())
        self._loop.call_soon_threadsafe(self._started.set)

    def _first_passwords(self) -> tuple[str, str]:
        return self.setup.accounts["staff"].password, self.setup.accounts["staff"].replacement

    async def _run(self) -> None:
        await self._started.wait()
        await asyncio.gather(self._arrive(), self._keep_time())

    async def _keep_time(self) -> None:
        """Close each step of both feeds from the loop that makes the traffic: if that stalls, the steps go missing."""
        sensors = [Sensor(self.setup, feed) for feed in (ALERTS, LOGINS)]
        while True:
            step = self.clock.now()
            await asyncio.sleep(self.clock.end(step) - time.time() + 1e-5)
            self.outbox.send([marker for sensor in sensors for marker in sensor.close(step)])

    async def _arrive(self) -> None:
        clients, seconds = self.setup.clients, self.clock.step_seconds
        random = Random(self.setup.seed)
        began = time.time()
        for arrival, stay in visits(clients, random):
            [population] = random.choices(clients.populations, [each.share for each in clients.populations])
            visit = Visit(self, population, Random(random.random()))
            early = began + arrival * seconds - time.time()
            if early > -seconds:  # after a stall, those who were due do not all come at once
                await asyncio.sleep(early)
                self.counts["came"] += 1
                task = asyncio.create_task(visit.run(math.ceil(stay), seconds))
                self._visits.add(task)
                task.add_done_callback(self._visits.discard)


class Visit:
    def __init__(self, agent: ClientsAgent, population: Setup.Population, random: Random) -> None:
        self._agent = agent
        self._population = population
        self._random = random
        self._address = str(CLIENT_NETWORKS[population.origin][random.randint(1, 250)])
        self._session: ssh.Session | None = None

    async def run(self, steps: int, seconds: float) -> None:
        habits, weights = zip(*sorted(self._population.habits.items()), strict=True)
        for habit in self._random.choices(habits, weights, k=steps):
            began, counts = time.monotonic(), self._agent.counts
            try:
                await self._practise(habit)
                counts["served"] += 1
            except (*protocols.FAILURES, asyncssh.Error):
                self._hang_up()
            counts["asked"] += 1
            await asyncio.sleep(began + seconds - time.monotonic())
        self._hang_up()

    async def _practise(self, habit: str) -> None:
        random, source = self._random, self._address
        targets = self._agent.targets[self._population.origin, habit]
        target = random.choice(targets)
        if habit == "ssh":
            if not self._session:
                typist = ssh.Typist(self._typed())
                self._session = await ssh.log_in(source, target, "staff", typist)
                self._learn(typist.last)
            await ssh.run(self._session, "true")
        elif habit == "ftp":
            self._learn(await asyncio.to_thread(protocols.ftp, source, target, self._typed()))
        elif habit in PAGES:
            agent = "curl/8" if random.random() < 0.1 else "Mozilla/5.0"
            await asyncio.to_thread(protocols.web, source, target, random.choice(PAGES[habit]), agent)
        elif habit in ("ping", "ping_sweep"):
            many = random.randint(2, 12) if habit == "ping_sweep" else 1
            await asyncio.to_thread(protocols.ping, source, random.choices(targets, k=many))
        elif habit == "wrong_port":
            await asyncio.to_thread(protocols.knock, source, target, random.choice(OLD_PORTS))
        else:
            await asyncio.to_thread(protocols.SIMPLE[habit], source, target)

    def _typed(self) -> Iterator[str]:
        """Slips first. After a revocation the old password fails, and the staff turn to the new one."""
        passwords = list(self._agent.passwords)
        while self._random.random() < self._agent.setup.clients.typos:
            yield passwords[0][:-1]
        yield from passwords

    def _learn(self, worked: str | None) -> None:
        self._agent.passwords = sorted(self._agent.passwords, key=lambda password: password != worked)

    def _hang_up(self) -> None:
        if self._session:
            self._session.close()
        self._session = None
