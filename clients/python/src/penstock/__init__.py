"""Asks a Penstock sidecar whether a call may go ahead."""

from penstock._async_client import AsyncClient, AsyncLease
from penstock._client import Client, Lease, WaitCancelled
from penstock._messages import Call, Decision, NeverFits, OnUnreachable

__all__ = [
    "AsyncClient",
    "AsyncLease",
    "Call",
    "Client",
    "Decision",
    "Lease",
    "NeverFits",
    "OnUnreachable",
    "WaitCancelled",
]
