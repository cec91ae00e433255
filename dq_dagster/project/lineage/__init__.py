"""What each table and column is made from."""
