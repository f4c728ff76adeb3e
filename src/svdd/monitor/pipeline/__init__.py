"""A monitor that scores with the user's own model."""
