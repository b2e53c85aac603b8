"""The rules for rows from text.

A log shows failures and hardly any successes, so there is no share to compute, and these rows are kept apart
from traced ones. logbook.py holds them, trouble.py says what went wrong where and whether it lasts, causes/
names the fault, and settlement.py makes claims of that and sets them beside those of the other rules.
"""
