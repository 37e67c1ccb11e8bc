"""Help for testing programs that build on midturn: a scripted model, gates that hold it, and a sweep of cut points."""

from midturn.testing.gates import Gate, next_event
from midturn.testing.scripted import ScriptedModel, call, think
from midturn.testing.sweeping import sweep

__all__ = ["Gate", "ScriptedModel", "call", "next_event", "sweep", "think"]
