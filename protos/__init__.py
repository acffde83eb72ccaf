"""The wire: the .proto files of package `capd.v1`, and the stubs that `make protos` generates."""
