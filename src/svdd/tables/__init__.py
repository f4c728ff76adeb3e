"""From a table as it was exported to numbers and runs. Nothing here knows of models."""
