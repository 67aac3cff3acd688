"""What the exports to C and to Python share. Each is a *program*: tables, and a little fixed code.

`statements` turns the expressions of features into statements of either language, `packed_trees`
turns the trees into one array, and `decoding` says how raw predictions become answers. The fixed
code is in `c_parts` and `python_parts`, and a program holds only the parts that it uses.
"""
