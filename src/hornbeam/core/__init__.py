"""What every algorithm and device shares: types, and rules written once."""
