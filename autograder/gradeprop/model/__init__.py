"""What every part shares: solutions, recordings, messages, reports and plain values."""
