"""Tool classes, and the shell parser behind them."""
