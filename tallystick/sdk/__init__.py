"""The API through which a live agent records its work and obeys the governor."""
