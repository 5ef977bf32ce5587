"""What an admitted call holds until it ends."""

import asyncio
import threading
from dataclasses import dataclass, field

from penstock._messages import Call, Decision, caller_fields
from penstock.v1 import rate_limiter_pb2 as pb


@dataclass(kw_only=True)
class _Ending:
    """How a call ended, for the settlement of its lease."""

    decision: Decision = field(default_factory=lambda: Decision(pb.ShouldRateLimitResponse()))
    call: Call | None = None
    _settlement: pb.SettleRequest = field(default_factory=pb.SettleRequest, repr=False)

    def record(self, meter: str, amount: int) -> None:
        """Says what the call has used of a meter in all. Without this, the estimate stands."""
        self._settlement.MergeFrom(pb.SettleRequest(amounts={meter: amount}))

    def set_status(self, status: int) -> None:
        """Says which HTTP status the call ended with. Without this, the call is counted."""
        self._settlement.status = status


@dataclass
class Lease(_Ending):
    """Slots and reservations. `lost` is set if a renewal finds that they have expired."""

    lost: threading.Event


@dataclass
class AsyncLease(_Ending):
    """`Lease` for asyncio."""

    lost: asyncio.Event


def settlement(lease: Lease | AsyncLease) -> pb.SettleRequest:
    lease._settlement.lease_id = lease.decision.response.lease_id
    return lease._settlement


def reports(lease: Lease | AsyncLease) -> list[pb.ReportRequest]:
    """The amounts that have no estimate to replace, and so are no part of the settlement."""
    return [
        pb.ReportRequest(**caller_fields(lease.call), meter=meter, amount=amount)
        for meter, amount in lease._settlement.amounts.items()
        if lease.call and meter not in lease.decision.response.reserved
    ]
