"""From scored rows to events. Pickled streams name `Tracker` here."""

from svdd.monitor.events.tracker import Event, Tracker

__all__ = ["Event", "Tracker"]
