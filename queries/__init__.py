"""The Parquet projection, SQL views, estimators and the planner.

Private: programs use the names that `tallystick` itself exports.
"""
