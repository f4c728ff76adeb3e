"""Support Vector Data Description: a sphere in feature space around the normal rows."""
