"""What a TA calls to declare checks and mistakes."""
