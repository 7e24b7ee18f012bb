"""`evaluate`, `calibrate` and `compare`, and the fitting of scores that training shares."""
