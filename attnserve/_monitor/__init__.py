"""`monitor`: whether traffic has changed, told without labels."""
