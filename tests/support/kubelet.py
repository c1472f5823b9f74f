"""A real gRPC server that answers as the kubelet's pod-resources service does, with made-up pods."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELD = descriptor_pb2.FieldDescriptorProto
# Number, name and type. A name in the plural is repeated.
_MESSAGES = {
    "Answer": [(1, "pods", "Pod")],
    "Pod": [(1, "name", str), (2, "namespace", str), (3, "containers", "Container")],
    "Container": [(1, "name", str), (2, "devices", "Devices"), (3, "cpu_ids", int), (5, "claims", "Claim")],
    "Devices": [(1, "resource_name", str), (2, "ids", str), (9, "future_field", int)],
    "Claim": [(2, "claim_name", str), (4, "resources", "Resource")],
    "Resource": [(1, "cdi_devices", "Cdi"), (2, "driver_name", str), (4, "device_name", str)],
    "Cdi": [(1, "name", str)],
}


def encode(pods):
    file = descriptor_pb2.FileDescriptorProto(name="made_up.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field, kind in fields:
            label = _FIELD.LABEL_REPEATED if field.endswith("s") else _FIELD.LABEL_OPTIONAL
            scalar = {str: _FIELD.TYPE_STRING, int: _FIELD.TYPE_INT64}.get(kind)
            message.field.add(name=field, number=number, label=label, type=scalar, type_name=None if scalar else kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Answer"))(pods=pods).SerializeToString()


def pod(name, *ids, resource="nvidia.com/gpu", **container):
    devices = [{"resource_name": resource, "ids": ids, "future_field": 300}]
    containers = [{"name": "sidecar"}, {"name": "main", "devices": devices, "cpu_ids": [1, 300], **container}]
    return {"name": name, "namespace": "research", "containers": containers}


@contextlib.contextmanager
def kubelet(socket_path, answer):
    """`answer` gives the bytes for each call."""
    handlers = {"List": grpc.unary_unary_rpc_method_handler(lambda request, context: answer())}
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("v1.PodResourcesLister", handlers)]
    )
    server.add_insecure_port(f"unix://{socket_path}")
    server.start()
    try:
        yield
    finally:
        server.stop(0).wait()
