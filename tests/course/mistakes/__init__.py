"""Plausible wrong answers, in one module for each lesson.

Each is the solution with one edit: the old text, the new, and words that the feedback must have.
"""
