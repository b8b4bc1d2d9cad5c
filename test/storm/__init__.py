"""`make storm`: everything at once, for DURATION seconds (600), with choices drawn from SEED.

It fails on a crash, a hang, a warning, an unexpected error, counters that do not add up, a wrong
balance, or a process whose memory keeps growing. A seed repeats each actor's choices, not the
way that the actors interleave.
"""
