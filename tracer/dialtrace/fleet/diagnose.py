from dialtrace.pipeline import diagnose as diagnose_inputs

__all__ = ["diagnose_inputs"]
