"""The gRPC and event contracts. `scripts/protos.sh` writes the stubs."""
