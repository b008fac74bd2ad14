"""The five kinds of exercise, each made by decorating its solution.

values.py      prediction   the answer is a dict, with an entry for each question
               example      the answer is a value, and any that has the property will do
functions.py   function     the answer is plain Python, which is called on each case
programs.py    program      the answer is a NumPy function, which is lowered and run on each case
schedules.py   schedule     the answer is a function that takes a lowering and applies steps to it
written.py     what the last three share, and where a new kind of written answer starts
"""

from explorer.course.exercise import Callee
from explorer.course.kinds.functions import function
from explorer.course.kinds.programs import program
from explorer.course.kinds.schedules import schedule
from explorer.course.kinds.values import example, prediction
from explorer.course.kinds.written import Written

__all__ = ["Callee", "Written", "example", "function", "prediction", "program", "schedule"]
