"""A pendulum of unit length under unit gravity."""
