"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

import grpc

from penstock import _messages, _pacing
from penstock._messages import Call, Charge, Decision, OnUnreachable
from penstock.v1 import rate_limiter_pb2 as pb
from penstock.v1.rate_limiter_pb2_grpc import RateLimiterStub


@dataclass
class AsyncLease:
    """Concurrency slots. `lost` is set if a renewal finds that they have expired."""

    lost: asyncio.Event


class AsyncClient:
    """`Client` for asyncio, on one event loop at a time. Cancel a call by cancelling its task."""

    def __init__(
        self,
        target: str,
        *,
        on_unreachable: OnUnreachable,
        timeout: float = 1.0,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        self._target = target
        self._credentials = credentials
        self._on_unreachable = _messages.validated(on_unreachable)
        self._timeout = timeout
        self._pacer = _pacing.Pacer()
        self._loop: asyncio.AbstractEventLoop | None = None
        # The loop holds tasks only weakly.
        self._releases: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._loop is asyncio.get_running_loop():
            await asyncio.gather(*self._releases)
            await self._channel.close(None)
        self._loop = None

    async def check(self, call: Call) -> Decision:
        """Asks once. The caller observes the decision's `delay` and holds its lease."""
        try:
            return await self._ask(call)
        except grpc.RpcError as error:
            return _messages.stand_in(self._on_unreachable, error)

    async def wait(self, call: Call) -> Decision:
        """Returns when the call may go ahead, pacing its caller at the sustained rate.

        Outlasts an unreachable sidecar. Raises NeverFits.
        """
        backoffs = _pacing.backoffs()
        while True:
            try:
                decision = await self._try_turn(call)
            except grpc.RpcError as error:
                if not _messages.is_unreachable(error):
                    raise
                await asyncio.sleep(next(backoffs))
                continue
            if decision.allowed:
                async with self._renewing(decision, keep=True):
                    await asyncio.sleep(decision.delay)
                return decision
            backoffs = _pacing.backoffs()

    @asynccontextmanager
    async def hold(self, decision: Decision) -> AsyncIterator[AsyncLease]:
        """Renews the decision's concurrency slots, if any, and releases them on leaving."""
        async with self._renewing(decision, keep=False) as lease:
            yield lease

    async def batch(self, calls: Iterable[Call]) -> list[Decision]:
        """Decides up to 1,000 independent calls in one round trip."""
        request = pb.ShouldRateLimitBatchRequest(requests=map(_messages.to_request, calls))
        reply = await self._stub().ShouldRateLimitBatch(request, timeout=self._timeout)
        return [Decision(response) for response in reply.responses]

    async def report(self, call: Call, amount: int, *, meter: str) -> pb.ReportResponse:
        """Records what a finished call cost on a meter."""
        request = pb.ReportRequest(**_messages.caller_fields(call), amount=amount, meter=meter)
        reply: pb.ReportResponse = await self._stub().Report(request, timeout=self._timeout)
        return reply

    async def refund(
        self, call: Call, amount: int, *, meter: str = "", charge: Charge | None = None
    ) -> pb.RefundResponse:
        """Gives units of `charge` back to a meter or, by default, to the ordinary limits.

        Gives nothing back to a window that has ended, or for a call that was not charged.
        Without `charge` it gives back the newest use, whichever call made it.
        """
        request = _messages.to_refund(call, amount, meter, charge)
        reply: pb.RefundResponse = await self._stub().Refund(request, timeout=self._timeout)
        return reply

    def _stub(self) -> RateLimiterStub:
        # A channel belongs to one loop, and apps create their client before theirs runs.
        if self._loop is not (loop := asyncio.get_running_loop()):
            options = _messages.CHANNEL_OPTIONS
            self._channel = (
                grpc.aio.secure_channel(self._target, self._credentials, options)
                if self._credentials
                else grpc.aio.insecure_channel(self._target, options)
            )
            self._loop, self._loop_stub = loop, RateLimiterStub(self._channel)
        return self._loop_stub

    async def _ask(self, call: Call) -> Decision:
        request = _messages.to_request(call)
        reply = asyncio.ensure_future(self._stub().ShouldRateLimit(request, timeout=self._timeout))
        try:
            return Decision(await asyncio.shield(reply))
        except asyncio.CancelledError:
            # The answer may yet bring a lease, which nobody else would release.
            self._release(reply)
            raise

    async def _try_turn(self, call: Call) -> Decision:
        """Asks when the caller's turn comes. Returns a refusal only after waiting it out."""
        preview = await self._ask(replace(call, peek=True))
        _pacing.require_fit(preview)
        first = asyncio.Event()
        with self._pacer.join(call, preview, first) as turn:
            await first.wait()
            await asyncio.sleep(turn.pause())
            turn.take()
        while not (decision := await self._ask(call)).allowed:
            retry_after = _pacing.require_fit(decision)
            await asyncio.sleep(_pacing.jittered(retry_after))
            if retry_after >= turn.interval:
                break
        return decision

    @asynccontextmanager
    async def _renewing(self, decision: Decision, *, keep: bool) -> AsyncIterator[AsyncLease]:
        """Renews for the scope, then releases. With `keep`, only an exception releases."""
        lease = AsyncLease(asyncio.Event())
        if not decision.response.lease_id:
            yield lease
            return
        renewal = asyncio.create_task(self._renew(decision, lease))
        try:
            yield lease
        except BaseException:
            keep = False
            raise
        finally:
            renewal.cancel()
            if not keep:
                await asyncio.shield(self._release(asyncio.sleep(0, decision.response)))

    async def _renew(self, decision: Decision, lease: AsyncLease) -> None:
        request = pb.RenewRequest(lease_id=decision.response.lease_id)
        term = decision.response.lease_ttl
        while not lease.lost.is_set():
            await asyncio.sleep(_messages.seconds(term) / _pacing.RENEWALS_PER_TERM)
            with suppress(grpc.RpcError):
                reply = await self._stub().Renew(request, timeout=self._timeout)
                term = reply.lease_ttl
                if not reply.renewed:
                    lease.lost.set()

    def _release(self, answer: Awaitable[pb.ShouldRateLimitResponse]) -> asyncio.Task[None]:
        """Releases in a task of its own, which outlives a cancelled caller."""

        async def release() -> None:
            # A slot that cannot be released expires.
            with suppress(grpc.RpcError):
                if lease_id := (await answer).lease_id:
                    request = pb.ReleaseRequest(lease_id=lease_id)
                    await self._stub().Release(request, timeout=self._timeout)

        task = asyncio.create_task(release())
        self._releases.add(task)
        task.add_done_callback(self._releases.discard)
        return task
