"""What any asynchronous gRPC client imports."""

from benchmarks.results import AS_SHIPPED

IMPORTS = {AS_SHIPPED: "import grpc.aio"}
