from dialtrace.fleet.spill import coded

__all__ = ["coded"]
