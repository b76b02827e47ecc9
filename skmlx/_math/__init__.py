"""Formulas and small data structures that several engines share."""
