"""Errors, to and from their message."""

from capd.core import errors, json_text
from capd.protos import common_pb2


def to_wire(error: errors.Error) -> common_pb2.Error:
    return common_pb2.Error(kind=errors.kind_of(error), message=json_text.encodable(str(error)))


def from_wire(message: common_pb2.Error) -> errors.Error:
    return errors.from_kind(message.kind, message.message)
