import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_UNSPECIFIED: _ClassVar[Verdict]
    VERDICT_ALLOW: _ClassVar[Verdict]
    VERDICT_REFUSE: _ClassVar[Verdict]
VERDICT_UNSPECIFIED: Verdict
VERDICT_ALLOW: Verdict
VERDICT_REFUSE: Verdict

class ShouldRateLimitRequest(_message.Message):
    __slots__ = ("domain", "key", "ip", "endpoint", "cost", "attributes", "peek", "reserve", "all_limits")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ReserveEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    IP_FIELD_NUMBER: _ClassVar[int]
    ENDPOINT_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    PEEK_FIELD_NUMBER: _ClassVar[int]
    RESERVE_FIELD_NUMBER: _ClassVar[int]
    ALL_LIMITS_FIELD_NUMBER: _ClassVar[int]
    domain: str
    key: str
    ip: str
    endpoint: str
    cost: int
    attributes: _containers.ScalarMap[str, str]
    peek: bool
    reserve: _containers.ScalarMap[str, int]
    all_limits: bool
    def __init__(self, domain: _Optional[str] = ..., key: _Optional[str] = ..., ip: _Optional[str] = ..., endpoint: _Optional[str] = ..., cost: _Optional[int] = ..., attributes: _Optional[_Mapping[str, str]] = ..., peek: _Optional[bool] = ..., reserve: _Optional[_Mapping[str, int]] = ..., all_limits: _Optional[bool] = ...) -> None: ...

class ShouldRateLimitResponse(_message.Message):
    __slots__ = ("verdict", "rule", "limit", "period", "remaining", "reset_at", "retry_after", "delay", "error", "message", "headers", "limits", "lease_id", "lease_ttl", "body", "shadow_rule", "charged_at", "cost", "reserved", "wants_status")
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ReservedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    RESET_AT_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_TTL_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    SHADOW_RULE_FIELD_NUMBER: _ClassVar[int]
    CHARGED_AT_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    RESERVED_FIELD_NUMBER: _ClassVar[int]
    WANTS_STATUS_FIELD_NUMBER: _ClassVar[int]
    verdict: Verdict
    rule: str
    limit: int
    period: _duration_pb2.Duration
    remaining: int
    reset_at: _timestamp_pb2.Timestamp
    retry_after: _duration_pb2.Duration
    delay: _duration_pb2.Duration
    error: str
    message: str
    headers: _containers.ScalarMap[str, str]
    limits: _containers.RepeatedCompositeFieldContainer[LimitStatus]
    lease_id: str
    lease_ttl: _duration_pb2.Duration
    body: str
    shadow_rule: str
    charged_at: _timestamp_pb2.Timestamp
    cost: int
    reserved: _containers.ScalarMap[str, int]
    wants_status: bool
    def __init__(self, verdict: _Optional[_Union[Verdict, str]] = ..., rule: _Optional[str] = ..., limit: _Optional[int] = ..., period: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., remaining: _Optional[int] = ..., reset_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., retry_after: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., error: _Optional[str] = ..., message: _Optional[str] = ..., headers: _Optional[_Mapping[str, str]] = ..., limits: _Optional[_Iterable[_Union[LimitStatus, _Mapping]]] = ..., lease_id: _Optional[str] = ..., lease_ttl: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., body: _Optional[str] = ..., shadow_rule: _Optional[str] = ..., charged_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., cost: _Optional[int] = ..., reserved: _Optional[_Mapping[str, int]] = ..., wants_status: _Optional[bool] = ...) -> None: ...

class LimitStatus(_message.Message):
    __slots__ = ("rule", "limit", "period", "remaining", "reset_at")
    RULE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    RESET_AT_FIELD_NUMBER: _ClassVar[int]
    rule: str
    limit: int
    period: _duration_pb2.Duration
    remaining: int
    reset_at: _timestamp_pb2.Timestamp
    def __init__(self, rule: _Optional[str] = ..., limit: _Optional[int] = ..., period: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., remaining: _Optional[int] = ..., reset_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ShouldRateLimitBatchRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[ShouldRateLimitRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[ShouldRateLimitRequest, _Mapping]]] = ...) -> None: ...

class ShouldRateLimitBatchResponse(_message.Message):
    __slots__ = ("responses",)
    RESPONSES_FIELD_NUMBER: _ClassVar[int]
    responses: _containers.RepeatedCompositeFieldContainer[ShouldRateLimitResponse]
    def __init__(self, responses: _Optional[_Iterable[_Union[ShouldRateLimitResponse, _Mapping]]] = ...) -> None: ...

class SettleRequest(_message.Message):
    __slots__ = ("lease_id", "amounts", "status")
    class AmountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    AMOUNTS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    lease_id: str
    amounts: _containers.ScalarMap[str, int]
    status: int
    def __init__(self, lease_id: _Optional[str] = ..., amounts: _Optional[_Mapping[str, int]] = ..., status: _Optional[int] = ...) -> None: ...

class SettleResponse(_message.Message):
    __slots__ = ("settled", "rule", "remaining", "unreserved_meters")
    SETTLED_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    UNRESERVED_METERS_FIELD_NUMBER: _ClassVar[int]
    settled: bool
    rule: str
    remaining: int
    unreserved_meters: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, settled: _Optional[bool] = ..., rule: _Optional[str] = ..., remaining: _Optional[int] = ..., unreserved_meters: _Optional[_Iterable[str]] = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ("lease_id",)
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    lease_id: str
    def __init__(self, lease_id: _Optional[str] = ...) -> None: ...

class ReleaseResponse(_message.Message):
    __slots__ = ("released",)
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    released: bool
    def __init__(self, released: _Optional[bool] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ("lease_id",)
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    lease_id: str
    def __init__(self, lease_id: _Optional[str] = ...) -> None: ...

class RenewResponse(_message.Message):
    __slots__ = ("renewed", "lease_ttl")
    RENEWED_FIELD_NUMBER: _ClassVar[int]
    LEASE_TTL_FIELD_NUMBER: _ClassVar[int]
    renewed: bool
    lease_ttl: _duration_pb2.Duration
    def __init__(self, renewed: _Optional[bool] = ..., lease_ttl: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ("domain", "key", "ip", "endpoint", "amount", "attributes", "meter")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    IP_FIELD_NUMBER: _ClassVar[int]
    ENDPOINT_FIELD_NUMBER: _ClassVar[int]
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    METER_FIELD_NUMBER: _ClassVar[int]
    domain: str
    key: str
    ip: str
    endpoint: str
    amount: int
    attributes: _containers.ScalarMap[str, str]
    meter: str
    def __init__(self, domain: _Optional[str] = ..., key: _Optional[str] = ..., ip: _Optional[str] = ..., endpoint: _Optional[str] = ..., amount: _Optional[int] = ..., attributes: _Optional[_Mapping[str, str]] = ..., meter: _Optional[str] = ...) -> None: ...

class ReportResponse(_message.Message):
    __slots__ = ("rule", "remaining", "charged_at")
    RULE_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    CHARGED_AT_FIELD_NUMBER: _ClassVar[int]
    rule: str
    remaining: int
    charged_at: _timestamp_pb2.Timestamp
    def __init__(self, rule: _Optional[str] = ..., remaining: _Optional[int] = ..., charged_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class RefundRequest(_message.Message):
    __slots__ = ("domain", "key", "ip", "endpoint", "amount", "attributes", "meter", "charged_at")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    IP_FIELD_NUMBER: _ClassVar[int]
    ENDPOINT_FIELD_NUMBER: _ClassVar[int]
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    METER_FIELD_NUMBER: _ClassVar[int]
    CHARGED_AT_FIELD_NUMBER: _ClassVar[int]
    domain: str
    key: str
    ip: str
    endpoint: str
    amount: int
    attributes: _containers.ScalarMap[str, str]
    meter: str
    charged_at: _timestamp_pb2.Timestamp
    def __init__(self, domain: _Optional[str] = ..., key: _Optional[str] = ..., ip: _Optional[str] = ..., endpoint: _Optional[str] = ..., amount: _Optional[int] = ..., attributes: _Optional[_Mapping[str, str]] = ..., meter: _Optional[str] = ..., charged_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class RefundResponse(_message.Message):
    __slots__ = ("rule", "remaining")
    RULE_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    rule: str
    remaining: int
    def __init__(self, rule: _Optional[str] = ..., remaining: _Optional[int] = ...) -> None: ...
