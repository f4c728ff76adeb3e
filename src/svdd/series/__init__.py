"""Monitoring in time: each row is judged by what its recent past fails to predict."""
