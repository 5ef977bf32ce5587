"""Asks a Penstock sidecar whether a call may go ahead."""

from penstock._async_client import AsyncClient
from penstock._client import Client, WaitCancelled
from penstock._lease import AsyncLease, Lease
from penstock._messages import Call, Decision, NeverFits, OnUnreachable, Refused

__all__ = [
    "AsyncClient",
    "AsyncLease",
    "Call",
    "Client",
    "Decision",
    "Lease",
    "NeverFits",
    "OnUnreachable",
    "Refused",
    "WaitCancelled",
]
