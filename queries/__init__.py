"""The Parquet projection, SQL views, estimators and the planner.

It exports nothing: `tallystick.__all__` and the manual define what is public.
"""
