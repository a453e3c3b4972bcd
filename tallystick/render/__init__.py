"""Reports and query results as people read them."""
