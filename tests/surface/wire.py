"""The wire as text: each service, method, message, field and enum, from the generated stubs."""

import importlib
import pkgutil

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

import capd.protos
from capd.protos import common_pb2


def lines():
    for module in sorted(found.name for found in pkgutil.iter_modules(capd.protos.__path__)):
        if module.endswith("_pb2"):
            stub = importlib.import_module(f"capd.protos.{module}")
            file = FileDescriptorProto.FromString(stub.DESCRIPTOR.serialized_pb)
            yield from _of_file(file)


def _of_file(file):
    for service in file.service:
        yield f"service {file.package}.{service.name} in {file.name}"
        for method in service.method:
            yield _of_method(f"{file.package}.{service.name}", method)
    for kind, members in (("message", file.message_type), ("enum", file.enum_type)):
        yield from (f"{kind} {file.package}.{member.name} in {file.name}" for member in members)
    for field in file.extension:
        yield f"{file.package}.{field.name} = {field.number}: extends {field.extendee[1:]}"
    yield from _of_types(file.package, file.message_type, file.enum_type)


def _of_method(service, method):
    request = "stream " * method.client_streaming + method.input_type[1:]
    response = "stream " * method.server_streaming + method.output_type[1:]
    rule = method.options.Extensions[common_pb2.rule]
    rights = common_pb2.Access.Name(rule.access) + ", a step" * rule.step
    return f"rpc {service}.{method.name}: {request} to {response}, {rights}"


def _of_types(scope, messages, enums):
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        for field in message.field:
            yield f"{name}.{field.name} = {field.number}: {_type_of(field, message)}"
        for numbers in message.reserved_range:
            yield f"{name} reserves {numbers.start} to {numbers.end - 1}"
        yield from _of_types(name, message.nested_type, message.enum_type)


def _type_of(field, message):
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    kind = field.type_name[1:] or scalar
    if field.label == field.LABEL_REPEATED:
        return f"repeated {kind}"
    if field.proto3_optional:
        return f"optional {kind}"
    if field.HasField("oneof_index"):
        return f"{kind}, in oneof {message.oneof_decl[field.oneof_index].name}"
    return kind
