"""What every stage is made of.

index      index maps, as sympy expressions, and the questions put to isl about them
scalar     what one iteration computes, as typed expression trees
storage    sparse formats and arrays
signature  a program's tensors and sizes, and what they must satisfy
names      names for loops and values, the same in every run
"""
