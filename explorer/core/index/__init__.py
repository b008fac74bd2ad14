"""Index maps: integer expressions in loop variables and sizes, held by sympy.

arithmetic   the operations that sympy lacks, or gets wrong on integers
ranges       what values an expression can take
simplify     rewrites that those ranges allow
sets         exact questions, put to isl
pairs        two iterations at once, for questions about their order
importing    a learner's sympy expression, in those operations
notation     printing
"""
