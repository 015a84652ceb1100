"""The attacker's agent: it plays a script, one action a step."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from random import Random
from typing import Any, TypeVar

import grpc

from stoplab.emulation.guest.agent import Agent, in_background
from stoplab.emulation.guest.intruder import Intruder
from stoplab.protos.agent_pb2 import Action, Nothing, Outcome, Script, Setup, Status

Result = TypeVar("Result")


class AttackerAgent(Agent):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._loop = asyncio.new_event_loop()
        self._playing: Future[None] | None = None
        self._forget()
        in_background(self._loop.run_forever)

    def describe(self, status: Status) -> None:
        if self._playing and not self._playing.done():
            status.attacking = self.clock.now() >= self._first_step
        status.latest.CopyFrom(self._latest)

    def reset(self) -> None:
        if self._playing:
            self._playing.cancel()
        self._loop.call_soon_threadsafe(self._intruder.withdraw)
        self._forget()

    def Attack(self, request: Script, context: grpc.ServicerContext) -> Iterator[Outcome]:
        named = {action.host for stage in request.stages for action in stage.actions} - {""}
        if not named <= {host.name for host in self.setup.hosts}:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "an action may name only the lab's own hosts")
        if self._playing:
            self._playing.cancel()
        outcomes: SimpleQueue[Outcome | None] = SimpleQueue()
        self._first_step = request.first_step
        playing = self._playing = self._submit(self._play(request, self._intruder, outcomes.put))
        playing.add_done_callback(lambda _: outcomes.put(None))
        if not context.add_callback(playing.cancel):  # type: ignore[arg-type]
            playing.cancel()
        yield from iter(outcomes.get, None)
        if not playing.cancelled():
            playing.result()

    def Reenter(self, request: Nothing, context: grpc.ServicerContext) -> Outcome:
        return Outcome(proofs=self._submit(self._intruder.reenter()).result(), source=self._intruder.address)

    def _forget(self) -> None:
        self._intruder = Intruder(self.setup.hosts, echo_seconds=min(max(self.clock.step_seconds / 2, 0.1), 2))
        self._latest = Outcome()
        self._first_step = 0

    def _submit(self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _play(self, script: Script, intruder: Intruder, report: Callable[[Outcome], None]) -> None:
        intruder.moves = script.moves
        random = Random(script.seed)
        step = script.first_step
        while True:
            intruder.withdraw()  # each round starts from outside
            for action in round_of(script, random):
                await asyncio.sleep(self.clock.end(step - 1) - time.time() + 0.002)
                step = self.clock.now()  # later than planned if the last action overran its step
                report(Outcome(step=step, action=action.kind, beginning=True))
                outcome = await intruder.perform(action)
                outcome.step = step
                self._latest = outcome
                report(outcome)
                step += 1
            if not script.repeats:
                return


def round_of(script: Script, random: Random) -> Iterator[Action]:
    for stage in script.stages:
        for action in random.sample(list(stage.actions), len(stage.actions)):
            yield action
            while random.random() < script.pause:
                yield Action(kind=Action.wait)
