"""Help for testing programs that build on midturn: a scripted model, and gates that hold it at an exact point."""

from midturn.testing.gates import Gate, next_event
from midturn.testing.scripted import ScriptedModel, call, think

__all__ = ["Gate", "ScriptedModel", "call", "next_event", "think"]
