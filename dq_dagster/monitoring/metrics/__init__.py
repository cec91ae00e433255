"""What is measured of a table."""
