"""The pages of models that do not predict y. Each module has one task's questions.

It has `findings`, which takes a `Request` and those arguments of `report` that `ARGUMENTS` names.
"""
