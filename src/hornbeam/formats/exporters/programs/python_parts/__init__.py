"""The fixed code of an export to Python, which needs only the standard library.

An export copies the definitions that it uses from these modules, so their names must all differ.
"""
