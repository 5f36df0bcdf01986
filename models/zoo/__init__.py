"""Builders of reference models, each with real inputs and known-good outputs."""

import os

# ONNX Runtime reports usage over the network unless told not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
