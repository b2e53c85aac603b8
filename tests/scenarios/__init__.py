"""The incidents behind pcaps/: each fault and its healthy look-alikes, played out in the lab."""
