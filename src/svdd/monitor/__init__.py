"""Process monitoring: a calibrated alarm threshold around a sphere, and the blame for alarms."""
